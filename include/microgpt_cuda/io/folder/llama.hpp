// Llama as transformers saves it, and what the families that descend from it share.
#pragma once

#include <string>

#include "microgpt_cuda/io/folder/rope.hpp"
#include "microgpt_cuda/io/folder/settings.hpp"
#include "microgpt_cuda/io/folder/tensors.hpp"
#include "microgpt_cuda/io/projections.hpp"

namespace microgpt::detail {

/// The sizes, the norms and the gated MLP. What is unset has the value of the first Llama 7B.
inline Config llama_shape(const Settings& settings) {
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
  config.gated_mlp = true;
  config.embedding_norm = false;
  config.tied_head = settings.get("tie_word_embeddings", false);
  config.norm_epsilon = settings.get("rms_norm_eps", 1e-6F);
  config.norm_gain = config.final_norm = true;
  return config;
}

/// The same with the activation and one RoPE for all layers, but no biases.
inline Config llama_like_config(const Settings& settings) {
  Config config = llama_shape(settings);
  config.activation = settings.activation("hidden_act", "silu");
  const Rotary rotary =
      read_whole_rotary(settings, rope_section(settings), settings.get("rope_theta", 1e4F), config.context);
  config.rotary = rotary;
  config.context = stretched_context(rotary, config.context);
  return config;
}

inline void read_attention_bias(const Settings& settings, Config& config) {
  config.qkv_bias = config.attention_output_bias = settings.get("attention_bias", false);
}

inline Config llama_config(const Settings& settings) {
  Config config = llama_like_config(settings);
  read_attention_bias(settings, config);
  config.mlp_bias = settings.get("mlp_bias", false);
  // transformers' Llama would apply it while it generates, but not to a prompt.
  if (settings.get("sliding_window", config.context) < config.context)
    settings.refuse("sliding_window", nullptr, "a sliding window in this family");
  return config;
}

/// `mlp_norm` names the norm before each MLP.
inline Weights llama_like_weights(FolderTensors& tensors, Config& config, const std::string& mlp_norm) {
  const int width = config.width;
  Weights weights;
  take_embedding_and_head(tensors, "embed_tokens.weight", config, weights);
  for (int index = 0; index < config.layers; ++index) {
    const std::string prefix = message("layers.", index, ".");
    const std::string attention = prefix + "self_attn.";
    const std::string mlp = prefix + "mlp.";
    LayerWeights& layer = weights.layers.emplace_back();
    layer.attention_norm.gain = tensors.vector(prefix + "input_layernorm.weight", width);
    take_product(
        tensors, attention,
        {{"q_proj", config.query_width()}, {"k_proj", config.kv_width()}, {"v_proj", config.kv_width()}},
        width, layer.qkv, config.qkv_bias, layer.qkv_bias);
    if (config.layer(index).head_norms) {
      layer.query_norm_gain = tensors.vector(attention + "q_norm.weight", config.head_size());
      layer.key_norm_gain = tensors.vector(attention + "k_norm.weight", config.head_size());
    }
    take_product(tensors, attention, {{"o_proj", width}}, config.query_width(), layer.attention_output,
                 config.attention_output_bias, layer.attention_output_bias);
    layer.mlp_norm.gain = tensors.vector(prefix + mlp_norm + ".weight", width);
    take_product(tensors, mlp, {{"gate_proj", config.mlp_width}, {"up_proj", config.mlp_width}}, width,
                 layer.mlp_up, config.mlp_bias, layer.mlp_up_bias);
    take_product(tensors, mlp, {{"down_proj", width}}, config.mlp_width, layer.mlp_down, config.mlp_bias,
                 layer.mlp_down_bias);
    tensors.skip(attention + "rotary_emb.inv_freq");  // old files hold RoPE's frequencies
  }
  tensors.skip("rotary_emb.inv_freq");
  weights.final_norm.gain = tensors.vector("norm.weight", width);
  return weights;
}

inline Weights llama_weights(FolderTensors& tensors, Config& config) {
  return llama_like_weights(tensors, config, "post_attention_layernorm");
}

}  // namespace microgpt::detail
