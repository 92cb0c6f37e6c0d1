// The commands that look at a model without sampling from it.
#include <charconv>
#include <cmath>
#include <iostream>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "common/drivers.hpp"

namespace cli {
namespace {

using microgpt::detail::message;

/// The shortest text that reads back as the same float.
std::string to_json(float value) {
  char text[32];
  return {text, std::to_chars(text, text + sizeof text, value).ptr};
}

}  // namespace

void logits(const Arguments& arguments) {
  const microgpt::Prompt prompt = read_prompt(arguments);
  microgpt::Engine engine = make_engine(arguments);
  const microgpt::Matrix logits = engine.logits(prompt);

  std::string json = "[";
  for (int position = 0; position < logits.rows; ++position) {
    json += position == 0 ? "[" : ",\n [";
    for (int token = 0; token < logits.columns; ++token) {
      const float logit = logits.row(position)[token];
      if (!std::isfinite(logit)) {
        throw microgpt::NumericError(message("the logits at position ", position,
                                             " are not finite; the model's weights are too large"));
      }
      json += (token == 0 ? "" : ", ") + to_json(logit);
    }
    json += "]";
  }
  print(json + "]\n");
  flush();
  report_assumptions(engine.model());
  std::cerr << describe(engine.info()) << '\n';
}

void info(const Arguments& arguments) {
  const microgpt::Engine engine = make_engine(arguments);
  const microgpt::Config& config = engine.model().config;
  std::string characters;
  for (const std::string& token : engine.model().tokenizer.tokens()) characters += token;
  std::string gpu = engine.info().gpu;
  if (gpu.empty()) gpu = programs::why_no_gpu() ? "none" : "not used";

  const auto line = [](const char* label, const auto&... parts) { print(message(label, parts..., '\n')); };
  line("model:       ", microgpt::detail::printable(arguments.model.value_or("the bundled names model")));
  line("shape:       ", describe(config));
  line("options:     ", name(config.activation), config.embedding_norm ? ", a norm" : ", no norm",
       " after the embedding, ", config.tied_head ? "a tied head" : "its own head");
  line("characters:  ", microgpt::detail::printable(characters));
  line("special ids: ", "start ", config.start_token, ", end ", config.end_token);
  line("parameters:  ", config.parameters(), " in f32");
  line("memory:      ", config.parameters() * sizeof(float), " bytes of weights, ",
       config.cache_size() * sizeof(float), " bytes of KV cache a stream");
  line("assumed:     ", engine.model().assumptions.empty() ? "nothing" : assumptions(engine.model()));
  line("GPU:         ", gpu);
  line("runs on:     ", describe(engine.info()));
  flush();
}

}  // namespace cli
