#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/activation.hpp"
#include "microgpt_cuda/core/elements.hpp"
#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/format.hpp"
#include "microgpt_cuda/core/logit_rule.hpp"
#include "microgpt_cuda/core/norm.hpp"
#include "microgpt_cuda/model/rotary.hpp"

namespace microgpt {

/// What one layer does. Backends read these rows, and know no family.
struct LayerConfig {
  std::optional<Rotary> rotary = {};  ///< none where its queries and keys do not turn
  float score_scale = 1;              ///< what attention multiplies its scores by
  int window = 0;                     ///< how many tokens a token sees, itself included; 0 for all
  bool head_norms = false;            ///< whether RMSNorm, with a gain, takes each query and key before RoPE
  bool output_norms = false;          ///< whether a norm takes the attention's and the MLP's outputs
  bool parallel = false;              ///< whether the MLP reads the residual stream from before attention
};

/// A decoder's shape and options. The defaults are Karpathy's microGPT.
struct Config {
  /// The largest value of any one size, which keeps their sums and small multiples inside an int.
  static constexpr int max_size = 1 << 20;

  int layers = 1;
  int width = 16;  ///< of the residual stream
  int heads = 4;
  int mlp_width = 64;
  int context = 16;  ///< the most tokens that the model can be fed
  int vocabulary = 27;
  int start_token = 26;  ///< starts a sample that has no prompt; -1 for none
  int end_token = 26;    ///< ends a sample; -1 for none
  Activation activation = Activation::relu;
  bool embedding_norm = true;  ///< whether RMSNorm follows the embedding
  bool tied_head = false;      ///< whether the token embedding is the output head too
  float norm_epsilon = 1e-5F;

  std::vector<int> more_end_tokens = {};  ///< that end a sample too
  /// The type that drivers keep the weights and the KV cache in. Sums and the residual stream are always
  /// fp32.
  ElementType type = ElementType::f32;
  /// Whether drivers round the layers' four matrices on from `type`, which must have 16 bits, to the 4-bit
  /// format of core/int4.hpp in groups of 128. The embeddings and the head stay as they are.
  bool int4_layers = false;
  NormKind norm = NormKind::rms;
  bool norm_gain = false;  ///< in all norms but the embedding's
  bool norm_bias = false;
  bool final_norm = false;                ///< whether a norm goes before the head
  std::optional<Rotary> rotary = {};      ///< in place of learned positions
  std::optional<int> own_kv_heads = {};   ///< where groups of query heads share their keys and values
  std::optional<int> own_head_size = {};  ///< where it is not width / heads
  bool scale_scores = true;            ///< whether attention divides its scores by the root of the head size
  bool scale_scores_by_layer = false;  ///< and by the layer's number, from 1
  bool gated_mlp = false;              ///< whether the hidden units are activation(gate) x up
  bool qkv_bias = false;
  bool attention_output_bias = false;
  bool mlp_bias = false;

  /// A row for each layer. If it is empty, all follow `rotary` and the two `scale_scores` options.
  std::vector<LayerConfig> own_layers = {};
  float embedding_scale = 1;  ///< multiplies a token's embedding, but not a tied head
  float logit_cap = 0;        ///< above 0, each logit becomes cap x tanh(logit / cap)
  /// What drivers round the matrices to from `type`, which must have 16 bits unless this is `dense`. If it is
  /// unset, each matrix keeps the format that it is stored in.
  std::optional<Format> format = {};
  /// None, or for each of RoPE's pairs a divisor that slows it further in every layer, as GGUF gives scaling.
  std::vector<float> rope_divisors = {};

  int head_size() const { return own_head_size.value_or(width / heads); }
  int kv_heads() const { return own_kv_heads.value_or(heads); }
  int query_width() const { return heads * head_size(); }
  int kv_width() const { return kv_heads() * head_size(); }
  int qkv_width() const { return query_width() + 2 * kv_width(); }
  int up_width() const { return gated_mlp ? 2 * mlp_width : mlp_width; }

  /// What attention multiplies its scores by in a layer, counted from 0.
  float score_scale(int layer) const {
    if (!own_layers.empty()) return own_layers[layer].score_scale;
    return (scale_scores ? 1 / std::sqrt(static_cast<float>(head_size())) : 1) /
           static_cast<float>(scale_scores_by_layer ? layer + 1 : 1);
  }

  LayerConfig layer(int index) const {
    return own_layers.empty() ? LayerConfig{rotary, score_scale(index)} : own_layers[index];
  }

  /// Each pair's radians for a position in a layer that has this RoPE, with `rope_divisors` applied.
  std::vector<float> frequencies(const Rotary& of_layer) const {
    std::vector<float> result = of_layer.frequencies(head_size());
    for (std::size_t pair = 0; pair < rope_divisors.size(); ++pair) result.at(pair) /= rope_divisors[pair];
    return result;
  }

  bool is_end(int token) const {
    return token == end_token || std::count(more_end_tokens.begin(), more_end_tokens.end(), token) > 0;
  }

  std::int64_t parameters() const {
    const std::int64_t norm_rows = (norm_gain ? 1 : 0) + (norm_bias ? 1 : 0);
    const std::int64_t layer_rows = qkv_width() + query_width() + up_width() + mlp_width + 2 * norm_rows +
                                    (attention_output_bias ? 1 : 0) + (mlp_bias ? 1 : 0);
    std::int64_t in_layers =
        layers * (layer_rows * width + (qkv_bias ? qkv_width() : 0) + (mlp_bias ? up_width() : 0));
    for (const LayerConfig& own : own_layers)
      in_layers += (own.head_norms ? 2 * head_size() : 0) + (own.output_norms ? 2 * norm_rows * width : 0);
    const std::int64_t other_rows =
        vocabulary * (tied_head ? 1 : 2) + (rotary ? 0 : context) + (final_norm ? norm_rows : 0);
    return in_layers + other_rows * width;
  }

  /// Elements in one stream's keys and values, for each position.
  std::int64_t cache_width() const { return std::int64_t{2} * layers * kv_width(); }
  /// And for the whole context.
  std::int64_t cache_size() const { return cache_width() * context; }
};

namespace detail {

inline LogitRule logit_rule(const Config& config) { return {config.logit_cap}; }

/// What `config` has that microGPT lacks, in words, or null. The small kernels have none of these.
/// It names every member, so a new one fails to compile until it is refused or implemented.
inline const char* beyond_microgpt(const Config& config) {
  [[maybe_unused]] const auto& [layers, width, heads, mlp_width, context, vocabulary, start_token, end_token,
                                activation, embedding_norm, tied_head, norm_epsilon, more_end_tokens, type,
                                int4_layers, norm, norm_gain, norm_bias, final_norm, rotary, own_kv_heads,
                                own_head_size, scale_scores, scale_scores_by_layer, gated_mlp, qkv_bias,
                                attention_output_bias, mlp_bias, own_layers, embedding_scale, logit_cap,
                                format, rope_divisors] = config;
  if (norm != NormKind::rms) return "LayerNorm";
  if (norm_gain || norm_bias || final_norm) return "norms with weights, or a final norm";
  if (rotary || !rope_divisors.empty()) return "rotary positions";
  if (config.kv_heads() != heads) return "grouped-query attention";
  if (config.query_width() != width) return "heads that do not add up to the width";
  if (!scale_scores || scale_scores_by_layer) return "another scale of attention scores";
  if (!own_layers.empty()) return "a table of layers";
  if (embedding_scale != 1 || logit_cap != 0) return "scaled embeddings or capped logits";
  if (gated_mlp) return "a gated MLP";
  if (qkv_bias || attention_output_bias || mlp_bias) return "biases";
  if (activation != Activation::relu && activation != Activation::relu2) return name(activation);
  if (end_token < 0 || !more_end_tokens.empty()) return "no end token, or several";
  return type == ElementType::f32 && !int4_layers ? nullptr : "16-bit weights";
}

/// Throws an UnsupportedError, in the name of `kernel`, for a config that is `beyond_microgpt`.
inline void require_microgpt(const Config& config, const std::string& kernel) {
  if (const char* option = beyond_microgpt(config)) {
    throw UnsupportedError("the " + kernel + " kernel does not take a model with " + option);
  }
}

inline void validate_format(const Config& config) {
  const Format format = config.format.value_or(Format::dense);
  if (config.int4_layers && config.type == ElementType::f32)
    throw ModelError("4-bit layers need the type f16 or bf16");
  if (format != Format::dense && config.type == ElementType::f32)
    throw ModelError(message("the format ", name(format), " needs the type f16 or bf16"));
  if (config.int4_layers && format != Format::dense && format != Format::w4)
    throw ModelError(
        message("int4_layers asks for the format w4, and format for ", name(format), "; set one of them"));
}

inline void validate_own_layers(const Config& config) {
  if (!config.own_layers.empty() && static_cast<int>(config.own_layers.size()) != config.layers)
    throw ModelError(
        message("own_layers has ", config.own_layers.size(), " rows for ", config.layers, " layers"));
  for (const LayerConfig& layer : config.own_layers) {
    if (layer.window < 0 || layer.window > Config::max_size)
      throw ModelError(
          message("a layer's window is ", layer.window, ", but must be from 0 to ", Config::max_size));
    if (layer.rotary) validate_rotary(*layer.rotary, config.head_size());
    if (!std::isnormal(layer.score_scale) || layer.score_scale < 0)
      throw ModelError(message("a layer's score_scale is ", layer.score_scale, ", but must be positive"));
  }
}

inline void validate_rope_divisors(const Config& config) {
  const auto count = static_cast<int>(config.rope_divisors.size());
  for (int index = 0; count > 0 && index < config.layers; ++index) {
    const std::optional<Rotary> rotary = config.layer(index).rotary;
    if (rotary && rotary->pairs(config.head_size()) != count)
      throw ModelError(
          message("RoPE has ", count, " divisors for ", rotary->pairs(config.head_size()), " pairs"));
  }
  for (const float divisor : config.rope_divisors) {
    if (!std::isfinite(divisor) || divisor <= 0)
      throw ModelError(message("RoPE's divisor is ", divisor, ", but must be above 0"));
  }
}

/// Gives `config` a row for each layer, for a loader to change.
inline void tabulate_layers(Config& config) {
  // A loader reads each layer's settings before any tensor has shown that the file holds so many layers.
  constexpr int most = 4096;
  if (config.layers > most)
    throw ModelError(
        message("the number of layers is ", config.layers, ", but this family takes up to ", most));
  std::vector<LayerConfig> rows(config.layers);
  for (int index = 0; index < config.layers; ++index) rows[index] = config.layer(index);
  config.own_layers = std::move(rows);
}

/// Drops the windows that hide nothing within the context, and then the table of layers if it adds nothing to
/// the rest of `config`. More kernels take a model that has none.
inline void simplify_layers(Config& config) {
  std::vector<LayerConfig> rows = std::exchange(config.own_layers, {});
  bool all_plain = true;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    auto& [rotary, score_scale, window, head_norms, output_norms, parallel] = rows[index];
    if (window >= config.context) window = 0;
    all_plain = all_plain && rotary == config.rotary &&
                score_scale == config.score_scale(static_cast<int>(index)) && window == 0 && !head_norms &&
                !output_norms && !parallel;
  }
  if (!all_plain) config.own_layers = std::move(rows);
}

}  // namespace detail

/// The shape in words.
inline std::string describe(const Config& config) {
  return detail::message(config.layers, config.layers == 1 ? " layer" : " layers", ", width ", config.width,
                         ", ", config.heads, config.heads == 1 ? " head" : " heads", ", MLP width ",
                         config.mlp_width, ", context ", config.context, ", vocabulary ", config.vocabulary);
}

/// Throws a ModelError that names the first value that no model can have.
inline void validate(const Config& config) {
  const auto require_range = [](const char* name, int value, int lowest, int highest) {
    if (value < lowest || value > highest) {
      throw ModelError(detail::message(name, " is ", value, ", but must be from ", lowest, " to ", highest));
    }
  };
  require_range("layers", config.layers, 1, Config::max_size);
  require_range("width", config.width, 1, Config::max_size);
  require_range("heads", config.heads, 1, config.width);
  require_range("mlp_width", config.mlp_width, 1, Config::max_size);
  require_range("context", config.context, 1, Config::max_size);
  require_range("vocabulary", config.vocabulary, 1, Config::max_size);
  require_range("start_token", config.start_token, -1, config.vocabulary - 1);
  require_range("end_token", config.end_token, -1, config.vocabulary - 1);
  for (const int token : config.more_end_tokens)
    require_range("an end token", token, 0, config.vocabulary - 1);
  require_range("the head size", config.head_size(), 1, Config::max_size / config.heads);
  require_range("the number of KV heads", config.kv_heads(), 1, config.heads);
  if (!config.own_head_size && config.width % config.heads != 0) {
    throw ModelError(detail::message(config.heads, " heads do not divide the width of ", config.width));
  }
  if (config.heads % config.kv_heads() != 0) {
    throw ModelError(
        detail::message(config.kv_heads(), " KV heads do not divide the ", config.heads, " heads"));
  }
  if (config.norm != NormKind::rms && !detail::centres(config.norm))
    throw ModelError("norm is none, but must be rms or layer");
  for (const std::string_view known : {name(config.activation), name(config.type)}) {
    if (known == "unknown") throw ModelError("the activation or the type is no value of its enum");
  }
  detail::validate_format(config);
  if (config.rotary) detail::validate_rotary(*config.rotary, config.head_size());
  detail::validate_own_layers(config);
  detail::validate_rope_divisors(config);
  if (!std::isfinite(config.embedding_scale) || !std::isfinite(config.logit_cap) || config.logit_cap < 0)
    throw ModelError("embedding_scale must be finite, and logit_cap finite and 0 or more");
  if (!std::isnormal(config.norm_epsilon) || config.norm_epsilon < 0) {
    throw ModelError(detail::message("norm_epsilon is ", config.norm_epsilon, ", but must be positive"));
  }
}

}  // namespace microgpt
