// A program with no CUDA, no CMake and nothing to link. From the top of the repository:
//   g++ -std=c++17 -O2 -Iinclude examples/cpu_only.cpp -o names && ./names weights/names.safetensors
#include <iostream>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/io/load.hpp"

int main(int argc, char** argv) try {
  if (argc != 2) throw microgpt::ArgumentError("give the path of a model, such as weights/names.safetensors");
  microgpt::Engine engine{microgpt::load(argv[1]), microgpt::cpu_driver};
  microgpt::Options options;
  options.samples = 3;
  for (const auto& sample : engine.generate({}, options)) std::cout << sample.text << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
