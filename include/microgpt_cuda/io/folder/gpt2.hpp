// GPT-2 as transformers saves it. What config.json leaves unset has the value of the 124M model.
#pragma once

#include <string>

#include "microgpt_cuda/io/folder/settings.hpp"
#include "microgpt_cuda/io/folder/tensors.hpp"

namespace microgpt::detail {

inline Config gpt2_config(const Settings& settings) {
  settings.refuse("add_cross_attention", false, "cross-attention");
  settings.refuse("pruned_heads", nullptr, "pruned heads");
  Config config;
  config.layers = settings.size("num_hidden_layers", settings.size("n_layer", 12));
  config.width = settings.size("hidden_size", settings.size("n_embd", 768));
  config.heads = settings.size("num_attention_heads", settings.size("n_head", 12));
  config.mlp_width = settings.size("n_inner", 4 * config.width);
  config.context = settings.size("max_position_embeddings", settings.size("n_positions", 1024));
  config.vocabulary = settings.size("vocab_size", 50257);
  config.start_token = config.end_token = 50256;
  config.activation = settings.activation("activation_function", "gelu_new");
  config.embedding_norm = false;
  config.tied_head = settings.get("tie_word_embeddings", true);
  config.norm = NormKind::layer;
  config.norm_epsilon = settings.get("layer_norm_epsilon", 1e-5F);
  config.norm_gain = config.norm_bias = config.final_norm = true;
  config.scale_scores = settings.get("scale_attn_weights", true);
  config.scale_scores_by_layer = settings.get("scale_attn_by_inverse_layer_idx", false);
  config.qkv_bias = config.attention_output_bias = config.mlp_bias = true;
  return config;
}

inline Weights gpt2_weights(FolderTensors& tensors, Config& config) {
  const int width = config.width;
  const auto product = [&](const std::string& name, Tensor& matrix, Tensor& bias, int out, int in) {
    matrix = tensors.matrix(name + ".weight", out, in, /*transposed=*/true);
    bias = tensors.bias(name + ".bias", out);
  };
  Weights weights;
  take_embedding_and_head(tensors, "wte.weight", config, weights);
  weights.position_embedding = tensors.matrix("wpe.weight", config.context, width);
  for (int index = 0; index < config.layers; ++index) {
    const std::string prefix = message("h.", index, ".");
    LayerWeights& layer = weights.layers.emplace_back();
    layer.attention_norm = take_layer_norm(tensors, prefix + "ln_1", width);
    product(prefix + "attn.c_attn", layer.qkv, layer.qkv_bias, config.qkv_width(), width);
    product(prefix + "attn.c_proj", layer.attention_output, layer.attention_output_bias, width, width);
    layer.mlp_norm = take_layer_norm(tensors, prefix + "ln_2", width);
    product(prefix + "mlp.c_fc", layer.mlp_up, layer.mlp_up_bias, config.mlp_width, width);
    product(prefix + "mlp.c_proj", layer.mlp_down, layer.mlp_down_bias, width, config.mlp_width);
    // Old files hold the causal mask.
    tensors.skip(prefix + "attn.bias");
    tensors.skip(prefix + "attn.masked_bias");
  }
  weights.final_norm = take_layer_norm(tensors, "ln_f", width);
  return weights;
}

}  // namespace microgpt::detail
