// The names that microgpt.py gives its tensors, which every microGPT checkpoint shares.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/wrappers.hpp"
#include "microgpt_cuda/model/strings.hpp"
#include "microgpt_cuda/model/weights.hpp"

namespace microgpt::detail {

using NamedMatrices = std::map<std::string, Matrix>;

inline void add_tensor(NamedMatrices& tensors, const std::string& name, Matrix matrix) {
  if (!tensors.emplace(name, std::move(matrix)).second)
    throw ModelError("tensor " + quote(name) + " is given twice; save the model with only one of them");
}

/// A tensor's key without what PyTorch's modules add before and after it.
inline std::string tensor_name(std::string key) {
  constexpr std::string_view outer_module = "model.";
  key = without_wrappers(key);
  if (starts_with(key, outer_module)) key.erase(0, outer_module.size());
  const std::size_t dot = key.rfind('.');
  return dot != std::string::npos && key.substr(dot) == ".weight" ? key.substr(0, dot) : key;
}

inline ModelError missing_tensor(const std::string& name, const NamedMatrices& others) {
  std::vector<std::string> names;
  for (const auto& [other, matrix] : others) names.push_back(other);
  return ModelError{"tensor " + quote(name) + " is missing" +
                    (names.empty() ? "" : ", and the file has " + quote_some(names))};
}

/// Puts each tensor in its place. One that is missing, wrongly shaped, not finite or left over is an error.
inline Weights assemble_weights(const Config& config, NamedMatrices tensors) {
  const auto take = [&](const std::string& name, int rows, int columns) {
    auto found = tensors.extract(name);
    if (!found) throw missing_tensor(name, tensors);
    Tensor tensor(std::move(found.mapped()));
    validate_tensor(quote(name), tensor, rows, columns);
    return tensor;
  };
  Weights weights;
  weights.token_embedding = take("wte", config.vocabulary, config.width);
  weights.position_embedding = take("wpe", config.context, config.width);
  for (int index = 0; index < config.layers; ++index) {
    const std::string prefix = message("layer", index, ".");
    LayerWeights& layer = weights.layers.emplace_back();
    const auto square = [&](const char* name) { return take(prefix + name, config.width, config.width); };
    layer.qkv = Tensor::stack({square("attn_wq"), square("attn_wk"), square("attn_wv")});
    layer.attention_output = square("attn_wo");
    layer.mlp_up = take(prefix + "mlp_fc1", config.mlp_width, config.width);
    layer.mlp_down = take(prefix + "mlp_fc2", config.width, config.mlp_width);
  }
  if (!config.tied_head) weights.own_head = take("lm_head", config.vocabulary, config.width);
  if (!tensors.empty()) {
    throw ModelError("tensor " + quote(tensors.begin()->first) +
                     " has no place in this model, and ignoring it would change the results");
  }
  return weights;
}

/// The reverse.
inline NamedMatrices name_weights(const Config& config, const Weights& weights) {
  NamedMatrices tensors{{"wte", weights.token_embedding.matrix()},
                        {"wpe", weights.position_embedding.matrix()}};
  for (int index = 0; index < config.layers; ++index) {
    const std::string prefix = message("layer", index, ".");
    const LayerWeights& layer = weights.layers[index];
    const Matrix qkv = layer.qkv.matrix();
    int first_row = 0;
    for (const char* name : {"attn_wq", "attn_wk", "attn_wv"}) {
      Matrix& part = tensors[prefix + name] = Matrix(config.width, config.width);
      std::copy_n(qkv.row(first_row), part.values.size(), part.values.begin());
      first_row += config.width;
    }
    tensors[prefix + "attn_wo"] = layer.attention_output.matrix();
    tensors[prefix + "mlp_fc1"] = layer.mlp_up.matrix();
    tensors[prefix + "mlp_fc2"] = layer.mlp_down.matrix();
  }
  if (!config.tied_head) tensors["lm_head"] = weights.own_head.matrix();
  return tensors;
}

}  // namespace microgpt::detail
