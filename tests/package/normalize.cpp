// Prints the notices of the tokenizer in a folder, and then the ids of two texts, or why it refuses them.
#include <iostream>
#include <string>

#include "microgpt_cuda/io/load.hpp"

int main(int argc, char** argv) try {
  const microgpt::Tokenizer tokenizer = microgpt::load_tokenizer(argc > 1 ? argv[1] : ".");
  for (const std::string& assumption : tokenizer.assumptions()) std::cout << "assumed " << assumption << '\n';
  for (const char* text : {"e\u00E9\uAC00\U0001F600", "ee\u0301"}) {
    for (const int id : tokenizer.encode(text)) std::cout << id << ' ';
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
