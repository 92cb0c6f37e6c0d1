// A GGUF file's tensors as Weights. All architectures give them the same names.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/gguf/tensors.hpp"
#include "microgpt_cuda/io/projections.hpp"
#include "microgpt_cuda/model/weights.hpp"

namespace microgpt::detail::gguf {

/// Sets the options of `config` that only the tensors show.
inline void read_tensor_options(const Tensors& tensors, Config& config) {
  config.vocabulary = tensors.rows("token_embd.weight");
  config.tied_head = !tensors.has("output.weight");
  config.qkv_bias = tensors.has("blk.0.attn_qkv.bias") || tensors.has("blk.0.attn_q.bias");
  config.attention_output_bias = tensors.has("blk.0.attn_output.bias");
  config.mlp_bias = tensors.has("blk.0.ffn_down.bias");
}

inline NormWeights take_norm(Tensors& tensors, const Config& config, const std::string& name) {
  NormWeights norm;
  norm.gain = tensors.plain(name + ".weight", 1, config.width);
  if (config.norm_bias) norm.bias = tensors.plain(name + ".bias", 1, config.width);
  return norm;
}

inline LayerWeights take_layer(Tensors& tensors, const Config& config, int index) {
  const std::string prefix = message("blk.", index, ".");
  Projections qkv{
      {"attn_q", config.query_width()}, {"attn_k", config.kv_width()}, {"attn_v", config.kv_width()}};
  if (tensors.has(prefix + "attn_qkv.weight")) qkv = {{"attn_qkv", config.qkv_width()}};
  Projections up{{"ffn_up", config.mlp_width}};
  if (config.gated_mlp) up.insert(up.begin(), {"ffn_gate", config.mlp_width});

  LayerWeights layer;
  layer.attention_norm = take_norm(tensors, config, prefix + "attn_norm");
  take_product(tensors, prefix, qkv, config.width, layer.qkv, config.qkv_bias, layer.qkv_bias);
  take_product(tensors, prefix, {{"attn_output", config.width}}, config.query_width(), layer.attention_output,
               config.attention_output_bias, layer.attention_output_bias);
  layer.mlp_norm = take_norm(tensors, config, prefix + "ffn_norm");
  take_product(tensors, prefix, up, config.width, layer.mlp_up, config.mlp_bias, layer.mlp_up_bias);
  take_product(tensors, prefix, {{"ffn_down", config.width}}, config.mlp_width, layer.mlp_down,
               config.mlp_bias, layer.mlp_down_bias);
  if (config.layer(index).head_norms) {
    layer.query_norm_gain = tensors.plain(prefix + "attn_q_norm.weight", 1, config.head_size());
    layer.key_norm_gain = tensors.plain(prefix + "attn_k_norm.weight", 1, config.head_size());
  }
  if (config.layer(index).output_norms) {
    layer.attention_output_norm = take_norm(tensors, config, prefix + "post_attention_norm");
    layer.mlp_output_norm = take_norm(tensors, config, prefix + "post_ffw_norm");
  }
  return layer;
}

inline Weights take_weights(Tensors& tensors, const Config& config) {
  Weights weights;
  weights.token_embedding = tensors.matrix("token_embd.weight", config.vocabulary, config.width);
  if (!config.rotary)
    weights.position_embedding = tensors.plain("position_embd.weight", config.context, config.width);
  for (int index = 0; index < config.layers; ++index)
    weights.layers.push_back(take_layer(tensors, config, index));
  weights.final_norm = take_norm(tensors, config, "output_norm");
  if (!config.tied_head) weights.own_head = tensors.matrix("output.weight", config.vocabulary, config.width);
  return weights;
}

/// Llama 3's scaling of RoPE is a divisor for each pair.
inline void take_rope_divisors(Tensors& tensors, Config& config) {
  const std::string name = "rope_freqs.weight";
  if (!config.rotary || !tensors.has(name)) return;
  config.rope_divisors = tensors.plain(name, 1, config.rotary->pairs(config.head_size())).matrix().values;
  validate_rope_divisors(config);
}

/// `qkv` with each head's query and key rows reordered, from RoPE's pairs as neighbours to pairs across two
/// halves. Only the parts with such rows are copied, and they stay packed.
inline Tensor with_pairs_apart(const Tensor& qkv, const Config& config) {
  const int pairs = config.rotary.value_or(Rotary{}).pairs(config.head_size());
  std::vector<Tensor> result;
  int rows_left = config.query_width() + config.kv_width();
  for (Tensor::Part part : qkv.parts()) {
    if (rows_left > 0) {
      const std::size_t row_bytes = part.bytes_for(qkv.columns());
      const auto copy = std::make_shared<std::string>();
      copy->reserve(part.rows * row_bytes);
      for (int row = 0; row < part.rows; ++row, --rows_left) {
        const int place = row % config.head_size();
        const bool turns = rows_left > 0 && place < 2 * pairs;
        const std::size_t source = turns ? row - place + place % pairs * 2 + place / pairs : row;
        copy->append(part.address(source * qkv.columns()), row_bytes);
      }
      part.done_reading(qkv.columns());
      part.bytes = {copy, copy->data()};
      part.release = nullptr;
    }
    result.emplace_back(std::move(part), qkv.columns());
  }
  return Tensor::stack(result);
}

/// Does that to each layer's matrix and bias.
inline void move_pairs_apart(const Config& config, Weights& weights) {
  const auto reorder = [&](const Tensor& qkv) { return with_pairs_apart(qkv, config); };
  for (LayerWeights& layer : weights.layers) {
    layer.qkv = reorder(layer.qkv);
    if (config.qkv_bias) layer.qkv_bias = reordered_bias(layer.qkv_bias, reorder);
  }
}

}  // namespace microgpt::detail::gguf
