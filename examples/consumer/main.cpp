#include <iostream>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/io/load.hpp"

#ifdef WITH_CUDA
microgpt::DriverFactory chosen_driver();  // in gpu_driver.cu
#else
microgpt::DriverFactory chosen_driver() { return microgpt::cpu_driver; }
#endif

int main() try {
  microgpt::Engine engine{microgpt::load(WEIGHTS_DIR "/names.safetensors"), chosen_driver()};
  microgpt::Options options;
  options.samples = 3;
  for (const auto& sample : engine.generate({}, options)) std::cout << sample.text << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
