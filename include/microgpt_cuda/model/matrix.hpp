#pragma once

#include <cstddef>
#include <vector>

namespace microgpt {

/// A row-major matrix on the host.
struct Matrix {
  int rows = 0;
  int columns = 0;
  std::vector<float> values;

  Matrix() = default;
  /// All zeros.
  Matrix(int row_count, int column_count)
      : rows(row_count), columns(column_count), values(static_cast<std::size_t>(rows) * columns) {}

  float* row(int index) { return values.data() + static_cast<std::size_t>(index) * columns; }
  const float* row(int index) const { return values.data() + static_cast<std::size_t>(index) * columns; }
};

}  // namespace microgpt
