// A matrix stored in the order that warps read it, so that each load of a warp takes 512 bytes in a row:
// whole cache lines from global memory, and no bank conflict in shared memory.
#pragma once

#include <cstddef>

#include "microgpt_cuda/core/size.hpp"

namespace microgpt {

/// The layout where `Lanes` lanes share a row. A tile gives each of 32 lanes four neighbouring elements.
/// Tiles are stored row by row, and zeros pad the matrix to whole tiles.
template <int Lanes>
struct Tiles {
  static constexpr int rows = 32 / Lanes;
  static constexpr int columns = 4 * Lanes;

  /// Where element [`row`, `column`] is stored, in a matrix of `matrix_columns` columns.
  MICROGPT_HOST_DEVICE static constexpr std::size_t index(int row, int column, int matrix_columns) {
    const auto tile =
        static_cast<std::size_t>(row / rows) * pieces(matrix_columns, columns) + column / columns;
    return (tile * rows + row % rows) * columns + column % columns;
  }

  /// The floats that a matrix takes.
  MICROGPT_HOST_DEVICE static constexpr std::size_t size(int matrix_rows, int matrix_columns) {
    return index(round_up(matrix_rows, rows), 0, matrix_columns);
  }
};

/// A matrix in that layout, aligned to 16 bytes, that someone else owns.
template <int Lanes, class Rows = int, class Columns = int>
struct TiledView {
  const float* data;
  Rows rows;
  Columns columns;
};

}  // namespace microgpt
