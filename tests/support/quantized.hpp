// What a format does to weights, worked out a group at a time with no backend's help.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "microgpt_cuda/core/int4.hpp"
#include "microgpt_cuda/core/int8.hpp"
#include "microgpt_cuda/model/model.hpp"
#include "microgpt_cuda/ops/quantize.hpp"
#include "support/fixtures.hpp"

namespace test {

inline void round_group(float* weights, int count, microgpt::Format format) {
  using microgpt::Int4Group;
  const float lowest = std::min(0.F, *std::min_element(weights, weights + count));
  const float highest = std::max(0.F, *std::max_element(weights, weights + count));
  if (format == microgpt::Format::w8) {
    const float scale = microgpt::rounded_to<microgpt::Half>(std::max(-lowest, highest) / 127);
    for (int i = 0; i < count; ++i)
      weights[i] = scale == 0 ? 0 : scale * std::clamp(std::rint(weights[i] / scale), -127.F, 127.F);
    return;
  }
  const Int4Group group = format == microgpt::Format::w4 ? Int4Group::spanning(lowest, highest)
                                                         : Int4Group::fitting(weights, count);
  for (int i = 0; i < count; ++i) weights[i] = group.weight(group.code(weights[i]));
}

/// To `type`, and then to `format`.
inline void round_matrix(microgpt::Matrix& matrix, microgpt::ElementType type, microgpt::Format format) {
  for (float& value : matrix.values)
    value = microgpt::with_element(
        type, [&](auto element) { return microgpt::rounded_to<decltype(element)>(value); });
  if (format == microgpt::Format::dense) return;
  const int size = format == microgpt::Format::w4 ? 128 : 32;
  for (int row = 0; row < matrix.rows; ++row) {
    for (int first = 0; first < matrix.columns; first += size)
      round_group(matrix.row(row) + first, std::min(size, matrix.columns - first), format);
  }
}

/// The f32 model that has the weights of `model` with its layers' matrices in one format, and its embedding
/// and head in another.
inline microgpt::Model rounded_model(microgpt::Model model, microgpt::Format layers,
                                     microgpt::Format vocabulary) {
  const auto round = [&](microgpt::Tensor& tensor, microgpt::Format format) {
    edit(tensor, [&](microgpt::Matrix& matrix) { round_matrix(matrix, model.config.type, format); });
  };
  microgpt::detail::for_each_tensor(model.config, model.weights,
                                    [&](const std::string& /*name*/, microgpt::Tensor& tensor, int /*rows*/,
                                        int /*columns*/) { round(tensor, microgpt::Format::dense); });
  for (microgpt::LayerWeights& layer : model.weights.layers) {
    for (auto* matrix : {&layer.qkv, &layer.attention_output, &layer.mlp_up, &layer.mlp_down})
      round(*matrix, layers);
  }
  round(model.weights.token_embedding, vocabulary);
  round(model.weights.own_head, vocabulary);
  model.config.type = microgpt::ElementType::f32;
  model.config.format.reset();
  return model;
}

/// Gives the layers' matrices the weights that `ops::quantize` makes of them, in groups of 128.
inline void round_layers_to_int4(microgpt::Weights& weights) {
  const auto round = [](microgpt::Matrix& matrix) {
    const microgpt::ops::Int4Matrix quantized =
        microgpt::ops::quantize(microgpt::MatrixView<float>{matrix.row(0), matrix.rows, matrix.columns}, 128);
    for (int i = 0; i < matrix.rows * matrix.columns; ++i)
      matrix.values[i] = quantized.weight(i / matrix.columns, i % matrix.columns);
  };
  for (microgpt::LayerWeights& layer : weights.layers) {
    for (auto* matrix : {&layer.qkv, &layer.attention_output, &layer.mlp_up, &layer.mlp_down})
      edit(*matrix, round);
  }
}

}  // namespace test
