// The shortest whole program: load a model, take the best driver, print ten names.
#include <iostream>

#include "microgpt_cuda/drivers/best.cuh"
#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/io/load.hpp"

int main() try {
  microgpt::Engine engine{microgpt::load(WEIGHTS_DIR "/names.safetensors"), microgpt::best_driver};
  std::cerr << describe(engine.info()) << '\n';

  microgpt::Options options;
  options.samples = 10;
  for (const auto& sample : engine.generate({}, options)) std::cout << sample.text << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
