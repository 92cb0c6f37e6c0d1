// The commands that look at a model without sampling from it.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <iterator>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "common/drivers.hpp"
#include "microgpt_cuda/core/int4.hpp"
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

std::string describe_options(const microgpt::Config& config) {
  std::string text = name(config.activation);
  const auto add = [&](bool present, const std::string& option) { text += present ? ", " + option : ""; };
  add(config.gated_mlp, "a gated MLP");
  add(true, microgpt::detail::centres(config.norm) ? "LayerNorm" : "RMSNorm");
  add(config.embedding_norm, "a norm after the embedding");
  add(config.final_norm, "a final norm");
  add(true, config.rotary ? message("RoPE with theta ", config.rotary->theta) : "learned positions");
  if (config.rotary) add(config.rotary->factor != 1, message("llama3 scaling by ", config.rotary->factor));
  add(config.kv_heads() != config.heads, message(config.kv_heads(), " KV heads"));
  add(config.query_width() != config.width, message("head size ", config.head_size()));
  add(!config.scale_scores, "unscaled attention");
  add(config.scale_scores_by_layer, "attention scaled by layer");
  add(config.qkv_bias || config.attention_output_bias || config.mlp_bias, "biases");
  add(true, config.tied_head ? "a tied head" : "its own head");
  return text;
}

std::string describe_special_ids(const microgpt::Config& config) {
  const auto id = [](int token) { return token < 0 ? "none" : std::to_string(token); };
  std::string text = "start " + id(config.start_token) + ", end " + id(config.end_token);
  for (const int token : config.more_end_tokens) text += " or " + id(token);
  return text;
}

std::string describe_defaults(const microgpt::GenerationDefaults& defaults) {
  const microgpt::Sampling& sampling = defaults.sampling;
  std::string text = sampling.temperature == 0 ? "greedy" : message("temperature ", sampling.temperature);
  if (sampling.filters() && sampling.top_k > 0) text += message(", top-k ", sampling.top_k);
  if (sampling.filters() && sampling.top_p < 1) text += message(", top-p ", sampling.top_p);
  if (defaults.repetition_penalty != 1) text += message(", repetition penalty ", defaults.repetition_penalty);
  if (defaults.max_tokens) text += message(", at most ", *defaults.max_tokens, " tokens");
  return text;
}

/// With the size in a larger unit too, where that is easier to read.
std::string describe_bytes(std::int64_t bytes) {
  if (bytes < 1'000'000) return message(bytes, " bytes");
  const bool giga = bytes >= 1'000'000'000;
  return message(bytes, " bytes (", std::fixed, std::setprecision(1),
                 static_cast<double>(bytes) / (giga ? 1e9 : 1e6), giga ? " GB)" : " MB)");
}

/// 4-bit matrices count as they are packed, with their scales, zeros and padding.
std::int64_t weight_bytes(const microgpt::Model& model) {
  const auto element_bytes = static_cast<std::int64_t>(size_of(model.config.type));
  std::int64_t bytes = model.config.parameters() * element_bytes;
  if (!model.config.int4_layers) return bytes;
  for (const microgpt::LayerWeights& layer : model.weights.layers) {
    for (const auto* matrix : {&layer.qkv, &layer.attention_output, &layer.mlp_up, &layer.mlp_down}) {
      const microgpt::Int4Shape shape{matrix->rows(), matrix->columns()};
      bytes += static_cast<std::int64_t>((shape.code_words() + shape.group_words()) * sizeof(std::uint32_t));
      bytes -= static_cast<std::int64_t>(matrix->size()) * element_bytes;
    }
  }
  return bytes;
}

/// Text needs only a folder's tokenizer, so the folder need have no weights, nor a model that we can run.
/// This is a model with nothing else, where that will do.
std::optional<microgpt::Model> tokenizer_alone(const Arguments& arguments) {
  std::error_code unknown;
  if (!arguments.model || arguments.prompt_ids || !std::filesystem::is_directory(*arguments.model, unknown))
    return std::nullopt;
  microgpt::Model model;
  model.tokenizer = microgpt::load_tokenizer(*arguments.model);
  if (model.tokenizer.size() == 0) return std::nullopt;
  model.assumptions = model.tokenizer.assumptions();
  model.config.vocabulary = model.tokenizer.size();
  model.config.start_token = -1;  // which only config.json knows, and only an empty prompt needs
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

void info(const Arguments& arguments) {
  microgpt::Model model = read_model(arguments);
  const microgpt::Config& config = model.config;
  const bool no_gpu = programs::why_no_gpu().has_value();
  const auto cache_type = runs_on_cpu(arguments) ? microgpt::ElementType::f32 : config.type;
  const std::int64_t cached_token = config.cache_width() * size_of(cache_type);

  const auto line = [](const char* label, const auto&... parts) { print(message(label, parts..., '\n')); };
  line("model:       ", microgpt::detail::printable(arguments.model.value_or("the bundled names model")));
  line("shape:       ", describe(config));
  line("options:     ", describe_options(config));
  if (model.tokenizer.is_characters()) {
    std::string characters;
    for (const std::string& token : model.tokenizer.tokens()) characters += token;
    line("characters:  ", microgpt::detail::printable(characters));
  } else {
    const int size = model.tokenizer.size();
    const char* lack = model.tokenizer.why_unreadable().empty() ? "none" : "not readable";
    line("tokenizer:   ",
         size == 0 ? message(lack, ", so prompts are ids") : message("BPE with ", size, " tokens"));
  }
  line("special ids: ", describe_special_ids(config));
  line("sampling:    ", describe_defaults(model.defaults));
  line("parameters:  ", config.parameters(), " in ", name(config.type),
       config.int4_layers ? ", with the layers' matrices in 4 bits" : "");
  line("memory:      ", describe_bytes(weight_bytes(model)), " of weights");
  line("KV cache:    ", describe_bytes(cached_token), " a token, ",
       describe_bytes(cached_token * config.context), " for a stream's whole context");
  line("assumed:     ", model.assumptions.empty() ? "nothing" : assumptions(model));
  flush();  // these lines are wanted most where the driver refuses the model

  const microgpt::Engine engine = make_engine(arguments, std::move(model));
  const char* unused = no_gpu ? "none" : "not used";
  line("GPU:         ", engine.info().gpu.empty() ? unused : engine.info().gpu);
  line("runs on:     ", describe(engine.info()));
  flush();
  report_unused(arguments);
}

}  // namespace cli
