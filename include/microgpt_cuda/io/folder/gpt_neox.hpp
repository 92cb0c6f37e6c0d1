// GPT-NeoX, such as Pythia, as transformers saves it. What config.json leaves unset has the value of the 20B
// model.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/folder/rope.hpp"
#include "microgpt_cuda/io/folder/settings.hpp"
#include "microgpt_cuda/io/folder/tensors.hpp"
#include "microgpt_cuda/io/projections.hpp"

namespace microgpt::detail {

/// Version 4 of transformers called the theta `rotary_emb_base`, and the share of a head that turns
/// `rotary_pct`.
inline Rotary gpt_neox_rotary(const Settings& settings, const Config& config) {
  const Settings rope = rope_section(settings);
  Rotary rotary = read_rotary(settings, rope, settings.get("rotary_emb_base", 1e4F), config.context);
  const bool is_in_section = rope.find("partial_rotary_factor") != nullptr;
  const Settings& source = is_in_section ? rope : settings;
  const std::string key = is_in_section ? "partial_rotary_factor" : "rotary_pct";
  const double share = source.positive(key, 0.25);
  if (share > 1) refuse_value(source.describe(key), "at most 1");
  if (share < 1) rotary.own_size = static_cast<int>(config.head_size() * share);
  return rotary;
}

inline Config gpt_neox_config(const Settings& settings) {
  Config config;
  config.layers = settings.size("num_hidden_layers", 44);
  config.width = settings.size("hidden_size", 6144);
  config.heads = settings.size("num_attention_heads", 64);
  config.mlp_width = settings.size("intermediate_size", 24576);
  config.context = settings.size("max_position_embeddings", 2048);
  config.vocabulary = settings.size("vocab_size", 50432);
  config.start_token = 0;
  config.end_token = 2;
  config.activation = settings.activation("hidden_act", "gelu");
  config.embedding_norm = false;
  config.tied_head = settings.get("tie_word_embeddings", false);
  config.norm = NormKind::layer;
  config.norm_epsilon = settings.get("layer_norm_eps", 1e-5F);
  config.norm_gain = config.norm_bias = config.final_norm = true;
  config.qkv_bias = config.attention_output_bias = settings.get("attention_bias", true);
  config.mlp_bias = true;
  const Rotary rotary = gpt_neox_rotary(settings, config);
  config.rotary = rotary;
  config.context = stretched_context(rotary, config.context);
  tabulate_layers(config);
  for (LayerConfig& layer : config.own_layers) layer.parallel = settings.get("use_parallel_residual", true);
  return config;
}

/// `stored`, one part, has each head's query, key and value rows in turn. The result has all the queries'
/// rows, then the keys', then the values', and shares its memory.
inline Tensor regroup_heads(const Tensor& stored, const Config& config) {
  const Tensor::Part& whole = stored.parts().front();
  const std::size_t elements_of_a_head = static_cast<std::size_t>(config.head_size()) * stored.columns();
  std::vector<Tensor> pieces;
  for (int role = 0; role < 3; ++role) {
    for (int head = 0; head < config.heads; ++head) {
      Tensor::Part piece = whole;
      piece.bytes = {whole.bytes, whole.address((3 * head + role) * elements_of_a_head)};
      piece.rows = config.head_size();
      pieces.emplace_back(std::move(piece), stored.columns());
    }
  }
  return Tensor::stack(pieces);
}

inline Weights gpt_neox_weights(FolderTensors& tensors, Config& config) {
  const int width = config.width;
  const auto regroup = [&](const Tensor& qkv) { return regroup_heads(qkv, config); };
  Weights weights;
  // transformers reads the head under either name.
  take_embedding_and_head(tensors, "embed_in.weight", config, weights,
                          tensors.has("lm_head.weight") ? "lm_head.weight" : "embed_out.weight");
  for (int index = 0; index < config.layers; ++index) {
    const std::string prefix = message("layers.", index, ".");
    const std::string attention = prefix + "attention.";
    const std::string mlp = prefix + "mlp.";
    LayerWeights& layer = weights.layers.emplace_back();
    layer.attention_norm = take_layer_norm(tensors, prefix + "input_layernorm", width);
    take_product(tensors, attention, {{"query_key_value", config.qkv_width()}}, width, layer.qkv,
                 config.qkv_bias, layer.qkv_bias);
    layer.qkv = regroup(layer.qkv);
    if (config.qkv_bias) layer.qkv_bias = reordered_bias(layer.qkv_bias, regroup);
    take_product(tensors, attention, {{"dense", width}}, width, layer.attention_output,
                 config.attention_output_bias, layer.attention_output_bias);
    layer.mlp_norm = take_layer_norm(tensors, prefix + "post_attention_layernorm", width);
    take_product(tensors, mlp, {{"dense_h_to_4h", config.mlp_width}}, width, layer.mlp_up, config.mlp_bias,
                 layer.mlp_up_bias);
    take_product(tensors, mlp, {{"dense_4h_to_h", width}}, config.mlp_width, layer.mlp_down, config.mlp_bias,
                 layer.mlp_down_bias);
    // Old files hold the causal mask and RoPE's frequencies.
    for (const char* buffer : {"bias", "masked_bias", "rotary_emb.inv_freq"})
      tensors.skip(attention + buffer);
  }
  tensors.skip("rotary_emb.inv_freq");
  weights.final_norm = take_layer_norm(tensors, "final_layer_norm", width);
  return weights;
}

}  // namespace microgpt::detail
