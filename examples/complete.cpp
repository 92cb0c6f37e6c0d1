// Completion as one types: microgpt_complete HuggingFaceTB/SmolLM2-135M-Instruct, and then on each line the
// text so far, such as "The capital of Fr".
#include <iostream>
#include <string>

#include "microgpt_cuda/drivers/best.cuh"
#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/io/load.hpp"

int main(int argc, char** argv) try {
  if (argc != 2) throw microgpt::ArgumentError("give a model");
  microgpt::Engine engine{microgpt::load(argv[1]), microgpt::best_driver};
  microgpt::Session session = engine.session(engine.model().config.context);
  microgpt::Options options;
  options.heal = true;  // the text may stop inside a word
  options.sampling.temperature = 0;
  options.max_tokens = 8;
  options.stop = {"\n"};

  for (std::string typed; std::getline(std::cin, typed);) {
    session.assign(typed);  // runs again only from the first token that has changed
    std::cout << typed << '[' << session.generate(options).reply() << "]\n" << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
