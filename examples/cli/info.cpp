// The command that describes a model, and the driver that would run it.
#include <algorithm>
#include <cmath>
#include <iomanip>
#include <utility>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "common/drivers.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace cli {
namespace {

using microgpt::Format;
using microgpt::detail::layer_format;
using microgpt::detail::message;
using microgpt::detail::vocabulary_format;

/// Adds `item` to a list in words, if it is `present`.
void add_item(std::string& list, bool present, const std::string& item) {
  if (present) microgpt::detail::add_to_list(list, item);
}

std::string describe_rotary(const microgpt::Rotary& rotary, const microgpt::Config& config) {
  using microgpt::RopeScaling;
  const char* scaling = rotary.scaling == RopeScaling::llama3   ? "llama3"
                        : rotary.scaling == RopeScaling::linear ? "linear"
                                                                : "YaRN";
  std::string text = message("RoPE with theta ", rotary.theta);
  if (rotary.own_size) text += message(" on ", *rotary.own_size, " elements of a head");
  add_item(text, rotary.factor != 1, message(scaling, " scaling by ", rotary.factor));
  add_item(text, !config.rope_divisors.empty(), "the file's own scaling");
  return text;
}

std::string describe_options(const microgpt::Config& config) {
  std::string text = name(config.activation);
  const auto add = [&](bool present, const std::string& option) { add_item(text, present, option); };
  add(config.gated_mlp, "a gated MLP");
  add(true, microgpt::detail::centres(config.norm) ? "LayerNorm" : "RMSNorm");
  add(config.embedding_norm, "a norm after the embedding");
  add(config.final_norm, "a final norm");
  add(!config.rotary, "learned positions");
  if (config.rotary) add(config.own_layers.empty(), describe_rotary(*config.rotary, config));
  add(config.kv_heads() != config.heads,
      message(config.kv_heads(), config.kv_heads() == 1 ? " KV head" : " KV heads"));
  add(config.query_width() != config.width, message("head size ", config.head_size()));
  add(!config.scale_scores, "unscaled attention");
  add(config.scale_scores_by_layer, "attention scaled by layer");
  add(config.qkv_bias || config.attention_output_bias || config.mlp_bias, "biases");
  add(config.embedding_scale != 1, message("embeddings scaled by ", config.embedding_scale));
  add(config.logit_cap != 0, message("logits capped at ", config.logit_cap));
  add(true, config.tied_head ? "a tied head" : "its own head");
  return text;
}

std::string describe_layer(const microgpt::LayerConfig& layer, const microgpt::Config& config) {
  std::string text = layer.window > 0 ? message("a window of ", layer.window) : "full attention";
  add_item(text, true, layer.rotary ? describe_rotary(*layer.rotary, config) : "no RoPE");
  add_item(text, layer.score_scale != 1 / std::sqrt(static_cast<float>(config.head_size())),
           message("scores scaled by ", layer.score_scale));
  add_item(text, layer.head_norms, "norms on queries and keys");
  add_item(text, layer.output_norms, "norms after attention and the MLP");
  add_item(text, layer.parallel, "a parallel residual");
  return text;
}

/// A line for each kind of layer in the model's table, such as "0-4, 6: a window of 512, ...".
std::vector<std::string> describe_layers(const microgpt::Config& config) {
  std::vector<std::string> texts;
  texts.reserve(config.own_layers.size());
  for (const microgpt::LayerConfig& layer : config.own_layers) texts.push_back(describe_layer(layer, config));
  std::vector<std::string> kinds;
  std::vector<std::string> lines;
  for (std::size_t first = 0, last = 0; first < texts.size(); first = ++last) {
    while (last + 1 < texts.size() && texts[last + 1] == texts[first]) ++last;
    const std::size_t kind = std::find(kinds.begin(), kinds.end(), texts[first]) - kinds.begin();
    if (kind == kinds.size()) kinds.push_back(texts[first]);
    lines.resize(kinds.size());
    add_item(lines[kind], true, first == last ? message(first) : message(first, "-", last));
  }
  for (std::size_t kind = 0; kind < kinds.size(); ++kind) lines[kind] += ": " + kinds[kind];
  return lines;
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

/// The matrices that do one job, each with the format that it runs in.
struct Matrices {
  const char* job;
  std::vector<std::pair<const microgpt::Tensor*, Format>> all = {};
};

std::vector<Matrices> matrices_by_job(const microgpt::Model& model) {
  using microgpt::LayerWeights;
  const auto vocabulary = [&](const char* job, const microgpt::Tensor& matrix) {
    return Matrices{job, {{&matrix, vocabulary_format(model.config, matrix)}}};
  };
  const auto in_layers = [&](const char* job, microgpt::Tensor LayerWeights::* matrix) {
    Matrices matrices{job};
    for (const LayerWeights& layer : model.weights.layers)
      matrices.all.emplace_back(&(layer.*matrix), layer_format(model.config, layer.*matrix));
    return matrices;
  };
  const bool tied = model.config.tied_head;
  std::vector<Matrices> jobs{
      vocabulary(tied ? "embedding and head" : "embedding", model.weights.token_embedding),
      in_layers("queries, keys and values", &LayerWeights::qkv),
      in_layers("attention output", &LayerWeights::attention_output),
      in_layers("MLP up", &LayerWeights::mlp_up), in_layers("MLP down", &LayerWeights::mlp_down)};
  if (!tied) jobs.push_back(vocabulary("head", model.weights.own_head));
  return jobs;
}

/// Each way in which they are stored and run, such as "MLP down: Q4_K as f16, Q5_0 as w8".
std::string describe_matrices(const Matrices& matrices, microgpt::ElementType type) {
  std::set<std::string> ways;
  for (const auto& [matrix, format] : matrices.all) {
    for (const microgpt::Tensor::Part& part : matrix->parts()) {
      ways.insert(message(part.packing != nullptr ? part.packing->name : name(part.type), " as ",
                          format == Format::dense ? name(type) : name(format)));
    }
  }
  std::string text;
  for (const std::string& way : ways) add_item(text, true, way);
  return message(matrices.job, ": ", text);
}

struct Footprint {
  std::int64_t dense_weights;
  std::int64_t packed_bytes;
};

Footprint footprint(const microgpt::Config& config, const std::vector<Matrices>& jobs) {
  Footprint total{config.parameters(), 0};
  for (const Matrices& matrices : jobs) {
    for (const auto& [matrix, format] : matrices.all) {
      if (format == Format::dense) continue;
      total.dense_weights -= static_cast<std::int64_t>(matrix->size());
      total.packed_bytes += static_cast<std::int64_t>(
          microgpt::detail::coding(format).bytes(matrix->rows(), matrix->columns()));
    }
  }
  return total;
}

/// The label stands before the first alone.
void print_lines(std::string label, const std::vector<std::string>& lines) {
  for (const std::string& line : lines)
    print(message(std::exchange(label, std::string(label.size(), ' ')), line, '\n'));
}

void print_weights(const microgpt::Model& model) {
  const microgpt::Config& config = model.config;
  const std::vector<Matrices> jobs = matrices_by_job(model);
  const auto [dense_weights, packed] = footprint(config, jobs);
  const char* but = config.int4_layers ? ", with the layers' matrices in 4 bits"
                    : packed > 0       ? ", with quantised matrices"
                                       : "";
  print(message("parameters:  ", config.parameters(), " in ", name(config.type), but, '\n'));
  std::vector<std::string> lines;
  lines.reserve(jobs.size());
  for (const Matrices& matrices : jobs) lines.push_back(describe_matrices(matrices, config.type));
  if (!model.tokenizer.is_characters()) print_lines("matrices:    ", lines);  // microGPT has only f32
  print(message("memory:      ", describe_bytes(dense_weights * size_of(config.type) + packed),
                " of weights\n"));
}

}  // namespace

void info(const Arguments& arguments) {
  microgpt::Model model = read_model(arguments);
  const microgpt::Config& config = model.config;
  const bool no_gpu = programs::why_no_gpu().has_value();
  const auto cache_type = runs_on_cpu(arguments) ? microgpt::ElementType::f32 : config.type;
  const std::int64_t cached_token = config.cache_width() * size_of(cache_type);

  const auto line = [](const char* label, const auto&... parts) { print(message(label, parts..., '\n')); };
  line("model:       ", microgpt::detail::printable(arguments.model.value_or("the bundled names model")));
  if (arguments.load.lora) line("adapter:     ", microgpt::detail::printable(arguments.load.lora->string()));
  line("shape:       ", describe(config));
  line("options:     ", describe_options(config));
  print_lines("layers:      ", describe_layers(config));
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
  print_weights(model);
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
