// A model laid out for one warp's shared memory. Nothing is precomputed.
#pragma once

#include <algorithm>
#include <memory>

#include "microgpt_cuda/core/matrix_view.hpp"
#include "microgpt_cuda/core/size.hpp"
#include "microgpt_cuda/model/weights.hpp"

namespace microgpt::detail {

/// A matrix from which eight neighbouring lanes can read 16 bytes each, a row a lane, with no bank conflict:
/// a row takes an odd number of 16-byte words.
template <int Rows, int Columns>
struct alignas(16) PaddedMatrix {
  static constexpr int stride = 4 * (pieces(Columns, 4) | 1);
  float values[Rows * stride];

  /// `matrix` may have fewer rows.
  void assign(const Tensor& tensor) {
    tensor.copy_to(MatrixView<float>{values, tensor.rows(), Columns, stride});
  }

  MICROGPT_HOST_DEVICE MatrixView<const float, Fixed<Rows>, Fixed<Columns>> view() const {
    return {values, {}, {}, stride};
  }
};

template <class Shape>
struct WarpWeights {
  struct Layer {
    PaddedMatrix<3 * Shape::width, Shape::width> qkv;
    PaddedMatrix<Shape::width, Shape::width> attention_output;
    PaddedMatrix<Shape::mlp_width, Shape::width> mlp_up;
    PaddedMatrix<Shape::width, Shape::mlp_width> mlp_down;
  };

  PaddedMatrix<Shape::vocabulary, Shape::width> token_embedding;
  PaddedMatrix<Shape::context, Shape::width> position_embedding;
  Layer layers[Shape::layers];
  PaddedMatrix<Shape::vocabulary, Shape::width> head;

  /// `weights` must fit `Shape`. Rows that they lack are zero.
  static std::unique_ptr<WarpWeights> from(const Weights& weights) {
    auto result = std::make_unique<WarpWeights>();
    result->token_embedding.assign(weights.token_embedding);
    result->position_embedding.assign(weights.position_embedding);
    for (int index = 0; index < Shape::layers; ++index) {
      const LayerWeights& layer = weights.layers[index];
      result->layers[index].qkv.assign(layer.qkv);
      result->layers[index].attention_output.assign(layer.attention_output);
      result->layers[index].mlp_up.assign(layer.mlp_up);
      result->layers[index].mlp_down.assign(layer.mlp_down);
    }
    result->head.assign(weights.head());
    return result;
  }
};

}  // namespace microgpt::detail
