// The C++ side of clients.py. It loads a model, and times a call for each line of standard input:
// {"prompts": [[ids], ...], "max_tokens": N} gives [tokens, seconds to the first, seconds to the last].
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "common/timing.hpp"
#include "microgpt_cuda/drivers/best.cuh"
#include "microgpt_cuda/io/load.hpp"

int main(int argc, char** argv) try {
  if (argc != 2) throw microgpt::ArgumentError("give one model; bench/clients.py runs this program");
  microgpt::Engine engine{microgpt::load(argv[1]), microgpt::best_driver};
  for (std::string line; std::getline(std::cin, line);) {
    const nlohmann::json request = nlohmann::json::parse(line);
    const auto ids = request.at("prompts").get<std::vector<std::vector<int>>>();
    microgpt::Options options;
    options.max_tokens = request.at("max_tokens").get<int>();
    options.sampling.temperature = 0;
    options.repetition_penalty = engine.model().defaults.repetition_penalty;
    options.draft = 0;

    int tokens = 0;
    double first = 0;
    const programs::Stopwatch stopwatch;
    engine.stream(std::vector<microgpt::Prompt>(ids.begin(), ids.end()), options,
                  [&](const microgpt::Token&) {
                    if (tokens++ == 0) first = stopwatch.seconds();
                    return true;
                  });
    std::cout << nlohmann::json{tokens, first, stopwatch.seconds()} << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << "microgpt_library_speed: " << error.what() << '\n';
  return 1;
}
