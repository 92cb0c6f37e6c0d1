#pragma once

#include <cstddef>

#include "microgpt_cuda/core/macros.hpp"

namespace microgpt {

/// A row-major matrix that someone else owns. `Rows` and `Columns` are sizes as in size.hpp.
template <class Rows = int, class Columns = int>
struct MatrixView {
  const float* data;
  Rows rows;
  Columns columns;
  int stride;  ///< elements from one row to the next

  MICROGPT_HOST_DEVICE const float* row(int index) const {
    return data + static_cast<std::ptrdiff_t>(index) * stride;
  }
};

}  // namespace microgpt
