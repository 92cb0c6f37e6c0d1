#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/int4.hpp"

namespace microgpt::detail::cpu {

/// One group of 4-bit weights from each of `Rows` rows. Floats go in and come out as [columns, Rows].
template <int Rows>
class Int4Block {
 public:
  /// Throws a ModelError for a weight that is infinite, which only rounding to 16 bits can have made it.
  Int4Block(const float* weights, int columns) : codes_(static_cast<std::size_t>(columns) * half) {
    for (int row = 0; row < Rows; ++row) {
      float lowest = 0;
      float highest = 0;
      for (int column = 0; column < columns; ++column) {
        lowest = std::min(lowest, weights[column * Rows + row]);
        highest = std::max(highest, weights[column * Rows + row]);
      }
      if (std::isinf(lowest) || std::isinf(highest))
        throw ModelError("a weight overflows the 16-bit type beside 4-bit layers; run the model in f32");
      groups_[row] = Int4Group::spanning(lowest, highest);
      for (int column = 0; column < columns; ++column)
        codes_[column * half + row % half] |= groups_[row].code(weights[column * Rows + row])
                                              << row / half * 4;
    }
  }

  /// Exact: a scale has 20 significant bits, and what multiplies it 4.
  void widen(float* weights) const {
    for (std::size_t first = 0; first < codes_.size(); first += half, weights += Rows) {
      for (int row = 0; row < half; ++row) {
        weights[row] = groups_[row].weight(codes_[first + row] & 15U);
        weights[half + row] = groups_[half + row].weight(codes_[first + row] >> 4U);
      }
    }
  }

 private:
  static constexpr int half = Rows / 2;

  Int4Group groups_[Rows];
  std::vector<std::uint8_t> codes_;  // [columns, half]: a row's code, and above it that of row + half
};

}  // namespace microgpt::detail::cpu
