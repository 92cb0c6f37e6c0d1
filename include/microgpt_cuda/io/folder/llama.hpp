// Llama as transformers saves it. What config.json leaves unset has the value of the first 7B model.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/folder/settings.hpp"
#include "microgpt_cuda/io/folder/tensors.hpp"

namespace microgpt::detail {

/// Version 4 of transformers wrote `rope_theta` beside `rope_scaling`. Version 5 writes all in
/// `rope_parameters`.
inline Rotary llama_rotary(const Settings& settings, int context) {
  settings.refuse("partial_rotary_factor", 1, "RoPE on a part of each head");
  settings.refuse("rope_interleaved", false, "RoPE on neighbouring elements");
  Rotary rotary;
  rotary.theta = settings.get("rope_theta", rotary.theta);
  std::optional<Settings> rope = settings.section("rope_scaling");
  if (!rope) rope = settings.section("rope_parameters");
  if (!rope) return rotary;

  rope->refuse("partial_rotary_factor", 1, "RoPE on a part of each head");
  rotary.theta = rope->get("rope_theta", rotary.theta);
  const std::string key = rope->find("rope_type") != nullptr ? "rope_type" : "type";
  const auto kind = rope->get<std::string>(key, "default");
  if (kind != "llama3") {
    rope->refuse(key, "default", quote(kind) + " scaling");
    return rotary;
  }
  rotary.factor = rope->get<float>("factor");
  rotary.low_frequency_factor = rope->get<float>("low_freq_factor");
  rotary.high_frequency_factor = rope->get<float>("high_freq_factor");
  const std::string original = "original_max_position_embeddings";
  rotary.original_context = settings.size(original, rope->size(original, context));
  return rotary;
}

inline Config llama_config(const Settings& settings) {
  Config config;
  config.layers = settings.size("num_hidden_layers", 32);
  config.width = settings.size("hidden_size", 4096);
  config.heads = settings.size("num_attention_heads", 32);
  config.own_kv_heads = settings.size("num_key_value_heads", config.heads);
  if (settings.find("head_dim") != nullptr) config.own_head_size = settings.size("head_dim", 0);
  config.mlp_width = settings.size("intermediate_size", 11008);
  config.context = settings.size("max_position_embeddings", 2048);
  config.vocabulary = settings.size("vocab_size", 32000);
  config.start_token = 1;
  config.end_token = 2;
  config.activation = settings.activation("hidden_act", "silu");
  config.gated_mlp = true;
  config.embedding_norm = false;
  config.tied_head = settings.get("tie_word_embeddings", false);
  config.norm_epsilon = settings.get("rms_norm_eps", 1e-6F);
  config.norm_gain = config.final_norm = true;
  config.rotary = llama_rotary(settings, config.context);
  config.qkv_bias = config.attention_output_bias = settings.get("attention_bias", false);
  config.mlp_bias = settings.get("mlp_bias", false);
  if (settings.get("sliding_window", config.context) < config.context)
    settings.refuse("sliding_window", nullptr, "attention in a sliding window");
  return config;
}

/// Products of one input, each with its name and its number of outputs, that become one matrix.
using Projections = std::vector<std::pair<std::string, int>>;

inline Tensor stacked_matrices(FolderTensors& tensors, const Projections& projections, int in) {
  std::vector<Tensor> matrices;
  for (const auto& [name, out] : projections) matrices.push_back(tensors.matrix(name + ".weight", out, in));
  return Tensor::stack(matrices);
}

inline Tensor joined_biases(FolderTensors& tensors, const Projections& projections) {
  Matrix joined(1, 0);
  for (const auto& [name, out] : projections) {
    const Matrix bias = tensors.bias(name + ".bias", out).matrix();
    joined.values.insert(joined.values.end(), bias.values.begin(), bias.values.end());
    joined.columns += out;
  }
  return joined;
}

inline Weights llama_weights(FolderTensors& tensors, Config& config) {
  const int width = config.width;
  const auto product = [&](const Projections& parts, int in, Tensor& matrix, bool has_bias, Tensor& bias) {
    matrix = stacked_matrices(tensors, parts, in);
    if (has_bias) bias = joined_biases(tensors, parts);
  };
  Weights weights;
  take_embedding_and_head(tensors, "embed_tokens.weight", config, weights);
  for (int index = 0; index < config.layers; ++index) {
    const std::string prefix = message("layers.", index, ".");
    const std::string attention = prefix + "self_attn.";
    const std::string mlp = prefix + "mlp.";
    LayerWeights& layer = weights.layers.emplace_back();
    layer.attention_norm.gain = tensors.vector(prefix + "input_layernorm.weight", width);
    product({{attention + "q_proj", config.query_width()},
             {attention + "k_proj", config.kv_width()},
             {attention + "v_proj", config.kv_width()}},
            width, layer.qkv, config.qkv_bias, layer.qkv_bias);
    product({{attention + "o_proj", width}}, config.query_width(), layer.attention_output,
            config.attention_output_bias, layer.attention_output_bias);
    layer.mlp_norm.gain = tensors.vector(prefix + "post_attention_layernorm.weight", width);
    product({{mlp + "gate_proj", config.mlp_width}, {mlp + "up_proj", config.mlp_width}}, width, layer.mlp_up,
            config.mlp_bias, layer.mlp_up_bias);
    product({{mlp + "down_proj", width}}, config.mlp_width, layer.mlp_down, config.mlp_bias,
            layer.mlp_down_bias);
    tensors.skip(attention + "rotary_emb.inv_freq");  // old files hold RoPE's frequencies
  }
  tensors.skip("rotary_emb.inv_freq");
  weights.final_norm.gain = tensors.vector("norm.weight", width);
  return weights;
}

}  // namespace microgpt::detail
