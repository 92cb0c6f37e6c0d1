// Filling in JSON: microgpt_fill_json HuggingFaceTB/SmolLM2-135M-Instruct, and then a sentence on each line.
#include <iostream>
#include <string>

#include "microgpt_cuda/drivers/best.cuh"
#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/grammars.hpp"
#include "microgpt_cuda/io/load.hpp"

constexpr const char* person = R"({
  "properties": {"name": {"type": "string", "maxLength": 40}, "age": {"type": "integer", "minimum": 0, "maximum": 130}},
  "required": ["name", "age"]})";

int main(int argc, char** argv) try {
  if (argc != 2) throw microgpt::ArgumentError("give a model");
  microgpt::Engine engine{microgpt::load(argv[1]), microgpt::best_driver};
  microgpt::Options options;
  options.sampling.temperature = 0;
  options.constraint = microgpt::Grammars{engine.model()}.json_schema(person);

  for (std::string sentence; std::getline(std::cin, sentence);) {
    const microgpt::Sample answer = engine.generate(sentence + "\nAs JSON: ", options).at(0);
    if (answer.finish != microgpt::Finish::end) throw microgpt::Error("the answer was cut off");
    std::cout << answer.reply() << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
