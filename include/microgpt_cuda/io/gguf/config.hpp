// A GGUF file's metadata as a Config. What a file leaves unsaid, llama.cpp fixes by its architecture.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/folder/layer_types.hpp"
#include "microgpt_cuda/io/folder/rope.hpp"
#include "microgpt_cuda/io/folder/settings.hpp"
#include "microgpt_cuda/model/config.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace microgpt::detail::gguf {

/// The keys of the metadata that start with the architecture's name, such as llama.block_count.
class ModelKeys {
 public:
  ModelKeys(const Settings& metadata, const std::string& architecture)
      : metadata_(metadata), prefix_(architecture + ".") {}

  bool has(const char* key) const { return metadata_.find(prefix_ + key) != nullptr; }

  template <class T>
  T get(const char* key, T unset) const {
    return metadata_.get(prefix_ + key, std::move(unset));
  }

  /// A number that the file must give.
  float number(const char* key) const { return metadata_.get<float>(prefix_ + key); }

  /// A size that the file must give, unless there is an `unset`.
  int size(const char* key, std::optional<int> unset = {}) const {
    if (!unset) metadata_.at(prefix_ + key);
    return metadata_.size(prefix_ + key, unset.value_or(0));
  }

  void refuse(const char* key, const Json& neutral, const std::string& feature) const {
    metadata_.refuse(prefix_ + key, neutral, feature);
  }

  /// Which layers have the window. The file gives a flag for each, or a period: the last layer of each period
  /// has none, and a period of 0 means that all have it.
  std::vector<bool> sliding_layers(int layers, int usual_period) const {
    const std::string key = prefix_ + "attention.sliding_window_pattern";
    std::vector<bool> sliding(layers);
    if (const Json* said = metadata_.find(key); said != nullptr && said->is_array()) {
      const Json::array_t& flags = list_by_layer(metadata_, key.c_str(), layers);
      for (int index = 0; index < layers; ++index)
        sliding[index] = as<bool>(flags[index], "an entry of " + metadata_.describe(key));
    } else {
      const int period = metadata_.get(key, usual_period);
      for (int index = 0; index < layers; ++index) sliding[index] = period == 0 || (index + 1) % period != 0;
    }
    return sliding;
  }

 private:
  const Settings& metadata_;
  std::string prefix_;
};

/// What all architectures share. The vocabulary, the biases and the head are told by the tensors.
inline Config read_shape(const ModelKeys& keys) {
  keys.refuse("expert_count", 0, "a mixture of experts");
  keys.refuse("attention.causal", true, "attention to later tokens");
  keys.refuse("attention.max_alibi_bias", 0, "ALiBi");
  keys.refuse("attention.clamp_kqv", 0, "clamped queries, keys and values");
  Config config;
  config.layers = keys.size("block_count");
  config.width = keys.size("embedding_length");
  config.heads = keys.size("attention.head_count");
  config.own_kv_heads = keys.size("attention.head_count_kv", config.heads);
  if (keys.has("attention.key_length")) config.own_head_size = keys.size("attention.key_length");
  keys.refuse("attention.value_length", config.head_size(), "values of another size than the keys");
  config.mlp_width = keys.size("feed_forward_length");
  config.context = keys.size("context_length");
  config.embedding_norm = false;
  config.norm_gain = config.final_norm = true;
  return config;
}

inline void read_yarn(const ModelKeys& keys, int context, Rotary& rotary) {
  keys.refuse("rope.scaling.yarn_log_multiplier", 0, "a variant of YaRN");
  keys.refuse("rope.scaling.yarn_ext_factor", 1, "a variant of YaRN");
  rotary.scaling = RopeScaling::yarn;
  rotary.original_context = keys.size("rope.scaling.original_context_length", context);
  rotary.low_frequency_factor = keys.get("rope.scaling.yarn_beta_slow", 1.F);
  rotary.high_frequency_factor = keys.get("rope.scaling.yarn_beta_fast", 32.F);
  rotary.amplitude *=
      keys.get("rope.scaling.yarn_attn_factor", static_cast<float>(yarn_amplitude(rotary.factor)));
}

/// Gives `config` its RoPE. Llama 3's scaling is not here: it is a tensor.
inline void read_rope(const ModelKeys& keys, Config& config, float unset_theta = 1e4F) {
  Rotary rotary;
  rotary.theta = keys.get("rope.freq_base", unset_theta);
  rotary.amplitude = keys.get("rope.scaling.attn_factor", 1.F);
  if (const int size = keys.size("rope.dimension_count", config.head_size()); size != config.head_size())
    rotary.own_size = size;
  const auto scaling = keys.get<std::string>("rope.scaling.type", "linear");
  const float factor = keys.get("rope.scaling.factor", keys.get("rope.scale_linear", 0.F));
  if (scaling != "linear" && scaling != "yarn") {
    keys.refuse("rope.scaling.type", "none", quote(scaling) + " scaling");
  } else if (factor != 0) {  // which is unset
    rotary.factor = factor;
    rotary.scaling = RopeScaling::linear;
    if (scaling == "yarn") read_yarn(keys, config.context, rotary);
  }
  validate_rotary(rotary, config.head_size());
  config.rotary = rotary;
  config.context = stretched_context(rotary, config.context);
}

/// For the architectures that mean it. Qwen's and SmolLM3's configs name a window that they do not use.
inline void read_windows(const ModelKeys& keys, Config& config, int usual_period) {
  const int window = keys.get("attention.sliding_window", 0);
  const std::vector<bool> sliding = keys.sliding_layers(config.layers, usual_period);
  for (int index = 0; index < config.layers; ++index)
    config.own_layers[index].window = sliding[index] ? window : 0;
}

inline void as_gpt2(const ModelKeys& keys, Config& config) {
  config.activation = Activation::gelu_tanh;
  config.norm = NormKind::layer;
  config.norm_bias = true;
  config.norm_epsilon = keys.number("attention.layer_norm_epsilon");
}

/// The file does not record the activation. This is Pythia's.
inline void as_gpt_neox(const ModelKeys& keys, Config& config) {
  as_gpt2(keys, config);
  config.activation = Activation::gelu;
  read_rope(keys, config);
  tabulate_layers(config);
  for (LayerConfig& layer : config.own_layers) layer.parallel = keys.get("use_parallel_residual", true);
}

inline void as_llama_like(const ModelKeys& keys, Config& config, float unset_theta = 1e4F) {
  config.activation = Activation::silu;
  config.gated_mlp = true;
  config.norm_epsilon = keys.number("attention.layer_norm_rms_epsilon");
  read_rope(keys, config, unset_theta);
  tabulate_layers(config);
}

/// Mistral is one too, and may have a window.
inline void as_llama(const ModelKeys& keys, Config& config) {
  as_llama_like(keys, config);
  read_windows(keys, config, 0);
}

inline void as_qwen2(const ModelKeys& keys, Config& config) { as_llama_like(keys, config); }

inline void as_qwen3(const ModelKeys& keys, Config& config) {
  as_llama_like(keys, config);
  for (LayerConfig& layer : config.own_layers) layer.head_norms = true;
}

/// Every fourth layer has no RoPE.
inline void as_smollm3(const ModelKeys& keys, Config& config) {
  as_llama_like(keys, config);
  for (int index = 3; index < config.layers; index += 4) config.own_layers[index].rotary.reset();
}

/// A layer with the window has a RoPE of its own, which is never scaled. The file's gains hold the 1 that a
/// folder's lack. Ollama writes the two thetas as `rope.global` and `rope.local`.
inline void as_gemma3(const ModelKeys& keys, Config& config) {
  as_llama_like(keys, config, keys.get("rope.global.freq_base", 1e6F));
  read_windows(keys, config, 6);
  config.activation = Activation::gelu_tanh;
  config.embedding_scale = std::sqrt(static_cast<float>(config.width));
  config.logit_cap = keys.get("final_logit_softcapping", 0.F);
  Rotary local;
  local.theta = keys.get("rope.freq_base_swa", keys.get("rope.local.freq_base", 1e4F));
  // No key holds query_pre_attn_scalar. It is the head size in all but the 27B model, which has 62 layers.
  const int scalar = config.layers == 62 ? config.width / config.heads : config.head_size();
  for (LayerConfig& layer : config.own_layers) {
    if (layer.window > 0) layer.rotary = local;
    layer.score_scale = 1 / std::sqrt(static_cast<float>(scalar));
    layer.head_norms = layer.output_norms = true;
  }
}

struct Architecture {
  const char* name;
  void (*complete)(const ModelKeys&, Config&);  ///< what `read_shape` gave
  bool pairs_neighbours;                        ///< whether its RoPE pairs elements 2i and 2i + 1
  const char* usual_split;                      ///< for a file that names none; null where models differ
};

inline constexpr Architecture architectures[] = {
    {"gemma3", as_gemma3, false, nullptr},     {"gpt2", as_gpt2, false, "gpt-2"},
    {"gptneox", as_gpt_neox, false, "olmo"},   {"llama", as_llama, true, nullptr},
    {"qwen2", as_qwen2, false, "qwen2"},       {"qwen3", as_qwen3, false, "qwen2"},
    {"smollm3", as_smollm3, true, "smaug-bpe"}};

inline const Architecture& find_architecture(const Settings& metadata) {
  const auto said = metadata.get<std::string>("general.architecture");
  std::string known;
  for (const Architecture& architecture : architectures) {
    if (said == architecture.name) return architecture;
    add_to_list(known, architecture.name);
  }
  throw ModelError(metadata.describe("general.architecture") + " is " + quote(said) +
                   ", which this library lacks; use one of " + known);
}

}  // namespace microgpt::detail::gguf
