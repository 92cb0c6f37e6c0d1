// The commands that show what a model makes of a prompt.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <iterator>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "microgpt_cuda/io/hub_cache.hpp"
#include "microgpt_cuda/io/load.hpp"

namespace cli {
namespace {

using microgpt::detail::message;

/// A JSON array, with each number as the shortest text that reads back the same.
template <class Number>
std::string json_array(const Number* numbers, std::size_t count) {
  std::string text = "[";
  for (std::size_t i = 0; i < count; ++i) {
    char digits[24];
    text.append(i > 0 ? ", " : "").append(digits, std::to_chars(digits, std::end(digits), numbers[i]).ptr);
  }
  text += ']';
  return text;
}

/// Text needs only a folder's tokenizer, so the folder need have no weights, nor a model that we can run.
/// This is a model with nothing else, where that will do.
std::optional<microgpt::Model> tokenizer_alone(const Arguments& arguments) {
  if (!arguments.model || arguments.prompt_ids) return std::nullopt;
  std::error_code unknown;
  const std::filesystem::path folder = microgpt::detail::locate(*arguments.model);
  if (!std::filesystem::is_directory(folder, unknown)) return std::nullopt;
  microgpt::Model model = microgpt::detail::compiled::load_text_parts(*arguments.model);
  if (model.tokenizer.size() == 0) return std::nullopt;
  model.config.vocabulary = model.tokenizer.size();
  // Only config.json knows these. An empty prompt needs one, and so may a template whose files lack them.
  model.config.start_token = model.config.end_token = -1;
  const bool knows_tokens =
      model.special_tokens.count("bos_token") + model.special_tokens.count("eos_token") == 2;
  if (arguments.messages && !knows_tokens && std::filesystem::exists(folder / "config.json", unknown))
    return std::nullopt;
  return model;
}

}  // namespace

void logits(const Arguments& arguments) {
  microgpt::Model model = read_model(arguments);
  const std::vector<int> ids = read_prompt(arguments, model);
  microgpt::Engine engine = make_engine(arguments, std::move(model));
  report_notices(arguments, engine.model());
  const microgpt::Config& config = engine.model().config;
  engine.logits(ids, [&](int position, const float* row) {
    if (!std::all_of(row, row + config.vocabulary, [](float x) { return std::isfinite(x); })) {
      throw microgpt::NumericError(message("the logits at position ", position, " are not finite; ",
                                           microgpt::detail::overflow_remedy(config)));
    }
    const bool last = position + 1 == static_cast<int>(ids.size());
    print((position == 0 ? "[" : " ") + json_array(row, config.vocabulary) + (last ? "]\n" : ",\n"));
    return true;
  });
  flush();
  std::cerr << describe(engine.info()) << '\n';
}

void tokenize(const Arguments& arguments) {
  std::optional<microgpt::Model> partial = tokenizer_alone(arguments);
  const microgpt::Model model = partial ? std::move(*partial) : read_model(arguments);
  std::vector<int> ids = read_prompt(arguments, model, Length::any);
  if (ids.empty() && partial) ids = microgpt::Prompt().opening_ids(read_model(arguments));
  print(json_array(ids.data(), ids.size()) + '\n');
  flush();
  report_notices(arguments, model);
}

}  // namespace cli
