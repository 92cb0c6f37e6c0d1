#pragma once

#include <cstddef>
#include <type_traits>

#include "microgpt_cuda/core/macros.hpp"

namespace microgpt {

/// A row-major matrix that someone else owns. `Rows` and `Columns` are sizes as in size.hpp.
template <class T = const float, class Rows = int, class Columns = int>
struct MatrixView {
  T* data = nullptr;
  Rows rows = {};
  Columns columns = {};
  int stride = columns;  ///< elements from one row to the next

  MICROGPT_HOST_DEVICE T* row(int index) const { return data + static_cast<std::ptrdiff_t>(index) * stride; }

  /// A view that can write serves where one that reads is wanted.
  template <class U, class = std::enable_if_t<std::is_same_v<U, const T>>>
  MICROGPT_HOST_DEVICE operator MatrixView<U, Rows, Columns>() const {
    return {data, rows, columns, stride};
  }
};

}  // namespace microgpt
