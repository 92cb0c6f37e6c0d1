// Gemma 3's text model as transformers saves it. Most layers are local: they have a window, and a RoPE of
// their own.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include "microgpt_cuda/io/folder/layer_types.hpp"
#include "microgpt_cuda/io/folder/llama.hpp"

namespace microgpt::detail {

/// Version 5 of transformers has a section of `rope_parameters` for each `kind` of layer. It may be empty.
inline Settings gemma3_rope_section(const Settings& settings, const std::string& kind) {
  const std::optional<Settings> all = settings.section("rope_parameters");
  return (all ? all->section(kind) : std::nullopt).value_or(Settings{Json::object(), settings.name()});
}

/// Version 4's `rope_theta` and `rope_scaling` are for the global layers alone.
inline Rotary gemma3_global_rotary(const Settings& settings, int context) {
  const Settings rope = gemma3_rope_section(settings, "full_attention");
  const float theta = rope.get("rope_theta", settings.get("rope_theta", 1e6F));
  return read_whole_rotary(settings, settings.section("rope_scaling").value_or(rope), theta, context);
}

inline Rotary gemma3_local_rotary(const Settings& settings, int context) {
  return read_whole_rotary(settings, gemma3_rope_section(settings, "sliding_attention"),
                           settings.get("rope_local_base_freq", 1e4F), context);
}

/// `attn_logit_softcapping` is not read, since transformers does not apply it either.
inline Config gemma3_config(const Settings& said) {
  const Settings settings = said.or_else(R"({
      "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
      "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
      "max_position_embeddings": 131072, "sliding_window": 4096, "tie_word_embeddings": true})");
  settings.refuse("use_bidirectional_attention", false, "attention to later tokens");
  Config config = llama_shape(settings);
  config.start_token = 2;
  config.end_token = 1;
  config.activation = settings.activation("hidden_activation", "gelu_pytorch_tanh");
  read_attention_bias(settings, config);
  config.embedding_scale = std::sqrt(static_cast<float>(config.width));
  if (settings.find("final_logit_softcapping") != nullptr)
    config.logit_cap = static_cast<float>(settings.positive("final_logit_softcapping", 0));

  const Rotary global = gemma3_global_rotary(settings, config.context);
  const Rotary local = gemma3_local_rotary(settings, config.context);
  config.rotary = global;
  config.context = stretched_context(global, config.context);
  const auto slides = [&](int index) {
    return (index + 1) % settings.size("sliding_window_pattern", 6) != 0;
  };
  read_windows(settings, slides, config);
  const auto score_scale = static_cast<float>(1 / std::sqrt(settings.positive("query_pre_attn_scalar", 256)));
  for (LayerConfig& layer : config.own_layers) {
    layer.rotary = layer.window > 0 ? local : global;
    layer.score_scale = score_scale;
    layer.head_norms = layer.output_norms = true;
  }
  return config;
}

/// Gemma stores each gain less 1.
inline void add_one(Tensor& gain) {
  Matrix sum = gain.matrix();
  for (float& value : sum.values) value += 1;
  gain = std::move(sum);
}

inline Weights gemma3_weights(FolderTensors& tensors, Config& config) {
  Weights weights = llama_like_weights(tensors, config, "pre_feedforward_layernorm");
  for (int index = 0; index < config.layers; ++index) {
    const std::string prefix = message("layers.", index, ".");
    LayerWeights& layer = weights.layers[index];
    layer.attention_output_norm.gain =
        tensors.vector(prefix + "post_attention_layernorm.weight", config.width);
    layer.mlp_output_norm.gain = tensors.vector(prefix + "post_feedforward_layernorm.weight", config.width);
    for (Tensor* gain :
         {&layer.attention_norm.gain, &layer.query_norm_gain, &layer.key_norm_gain,
          &layer.attention_output_norm.gain, &layer.mlp_norm.gain, &layer.mlp_output_norm.gain})
      add_one(*gain);
  }
  add_one(weights.final_norm.gain);
  return weights;
}

}  // namespace microgpt::detail
