// A conversation: microgpt_chat HuggingFaceTB/SmolLM2-135M-Instruct, and then a question on each line.
#include "microgpt_cuda/chat.hpp"

#include <iostream>
#include <string>

#include "microgpt_cuda/drivers/best.cuh"
#include "microgpt_cuda/io/load.hpp"

int main(int argc, char** argv) try {
  if (argc != 2) throw microgpt::ArgumentError("give a model that was tuned for chat");
  microgpt::Engine engine{microgpt::load(argv[1]), microgpt::best_driver};
  microgpt::Chat chat{engine, {"Be brief."}};
  chat.options.max_tokens = 200;

  for (std::string question; std::getline(std::cin, question);) {
    chat.say(question, [](const microgpt::Token& token) {
      std::cout << token.text << std::flush;
      return true;
    });
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
