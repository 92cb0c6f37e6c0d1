#pragma once

#include "microgpt_cuda/core/int4.hpp"
#include "microgpt_cuda/core/matrix_view.hpp"

namespace microgpt::detail::operators {

/// A matrix [outputs, padded inputs], and its bias or null.
template <class T>
struct Product {
  MatrixView<const T> weights;
  const T* bias = nullptr;
  Int4View int4 = {};  ///< where its codes are not null, `weights` gives only the shape
};

/// What cuBLASLt can apply after a product and its bias.
enum class Fused { nothing, relu, gelu_tanh };

}  // namespace microgpt::detail::operators
