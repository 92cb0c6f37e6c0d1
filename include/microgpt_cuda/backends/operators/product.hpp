#pragma once

#include <cstdint>

#include "microgpt_cuda/core/format.hpp"
#include "microgpt_cuda/core/matrix_view.hpp"

namespace microgpt::detail::operators {

/// A matrix [outputs, padded inputs], and its bias or null.
template <class T>
struct Product {
  MatrixView<const T> weights;
  const T* bias = nullptr;
  Format format = Format::dense;  ///< in any other, `weights` gives only the shape
  std::uint32_t* codes = nullptr;
  std::uint32_t* groups = nullptr;  ///< their scales

  bool is_coded() const { return format != Format::dense; }
};

/// What cuBLASLt can apply after a product and its bias.
enum class Fused { nothing, relu, gelu_tanh };

}  // namespace microgpt::detail::operators
