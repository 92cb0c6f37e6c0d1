// Routing among labels: microgpt_route HuggingFaceTB/SmolLM2-135M-Instruct, and then a headline on each line.
#include <algorithm>
#include <iostream>
#include <string>

#include "microgpt_cuda/drivers/best.cuh"
#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/io/load.hpp"

int main(int argc, char** argv) try {
  if (argc != 2) throw microgpt::ArgumentError("give a model");
  microgpt::Engine engine{microgpt::load(argv[1]), microgpt::best_driver};

  for (std::string headline; std::getline(std::cin, headline);) {
    const auto choices = engine.choose(headline + "\nTopic:", {" sports", " politics", " science"});
    const auto best = std::max_element(choices.begin(), choices.end(), [](const auto& a, const auto& b) {
      return a.probability < b.probability;
    });
    std::cout << best->probability << best->text << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
