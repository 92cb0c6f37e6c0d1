#include <iostream>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/grammars.hpp"
#include "microgpt_cuda/io/load.hpp"

int main(int /*argc*/, char** argv) try {
  microgpt::Engine engine{microgpt::load(argv[1]), microgpt::cpu_driver};
  microgpt::Options options;
  options.constraint = microgpt::Grammars{engine.model()}.regex("qx[a-z]z");
  std::cout << engine.generate({}, options).at(0).text << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
