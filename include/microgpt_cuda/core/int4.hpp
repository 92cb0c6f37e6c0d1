// The packed format of 4-bit weights, in which weight = scale x (code - zero). Each row has a scale and a
// zero for each group of columns. docs/operators.md has the format as a table.
//
// Codes lie in the order that the tensor cores take them, so a lane unpacks its 16 bytes with no shuffle.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "microgpt_cuda/core/int4_search.hpp"
#include "microgpt_cuda/core/intrinsics.hpp"
#include "microgpt_cuda/core/nearest.hpp"
#include "microgpt_cuda/core/size.hpp"

namespace microgpt {

/// The shape of a 4-bit matrix [outputs, inputs], and where its parts lie. It is padded to whole tiles.
struct Int4Shape {
  static constexpr int tile_rows = 16;
  static constexpr int tile_columns = 64;
  static constexpr int tile_words = tile_rows * tile_columns / 8;

  int rows = 0;
  int columns = 0;
  int group_size = 128;  ///< a power of two from 64 up, or 32 for a `Fine` reader; the last may be shorter

  MICROGPT_HOST_DEVICE constexpr int groups() const { return pieces(columns, group_size); }

  /// The word that holds a weight's code. Tiles go row by row, and give each of 32 lanes four words.
  MICROGPT_HOST_DEVICE constexpr std::size_t code_word(int row, int column) const {
    const auto tile =
        static_cast<std::size_t>(row / tile_rows) * pieces(columns, tile_columns) + column / tile_columns;
    const int lane = row % tile_rows / 2 * 4 + column % 32 / 8;
    return tile * tile_words + lane * 4 + column % tile_columns / 32 * 2 + row % 2;
  }

  /// The code's lowest bit in that word. Neighbours lie 16 bits apart, so one mask takes out a pair.
  MICROGPT_HOST_DEVICE static constexpr int code_shift(int column) {
    return column % 8 / 2 * 4 + column % 2 * 16;
  }

  /// The word that holds a group's scale and zero.
  MICROGPT_HOST_DEVICE constexpr std::size_t group_word(int row, int group) const {
    return (static_cast<std::size_t>(row / tile_rows) * groups() + group) * tile_rows + row % tile_rows;
  }

  constexpr std::size_t code_words() const { return code_word(round_up(rows, tile_rows), 0); }
  constexpr std::size_t group_words() const { return group_word(round_up(rows, tile_rows), 0); }
};

/// A group's word: its scale as a float, whose four lowest bits hold the zero.
/// Any f16 or bf16 scale fits exactly.
struct Int4Group {
  static constexpr int highest_code = 15;

  std::uint32_t word;

  MICROGPT_HOST_DEVICE static Int4Group of(float scale, std::uint32_t zero) {
    return {(detail::bit_cast<std::uint32_t>(scale) & ~15U) | zero};
  }

  /// Sixteen even steps from `lowest`, which is 0 or less, to `highest`, which is 0 or more. The host and the
  /// GPU give the same bits here and in `code`.
  MICROGPT_HOST_DEVICE static Int4Group spanning(float lowest, float highest) {
    const float step = fmaxf(highest / highest_code - lowest / highest_code, FLT_MIN);
    const float scale =
        Int4Group{detail::bit_cast<std::uint32_t>(step) + highest_code}.scale();  // rounded up
    return of(scale, static_cast<std::uint32_t>(rintf(-lowest / scale)));
  }

  /// The steps, of several that are tried, that give at most 32 finite `weights` the least squared error. A
  /// large weight's error counts for more. Weights of zero change nothing, so a short group may be padded.
  /// The host and the GPU give the same bits.
  MICROGPT_HOST_DEVICE static Int4Group fitting(const float* weights, int count) {
    const detail::Int4Search search(weights, count);
    if (search.is_empty()) return spanning(0, 0);
    const detail::Int4Search::Fit best = search.best();
    return of(fmaxf(best.scale, FLT_MIN), static_cast<std::uint32_t>(best.zero));
  }

  /// That of the step nearest to `weight`.
  MICROGPT_HOST_DEVICE std::uint32_t code(float weight) const {
    const auto below = static_cast<float>(zero());
    return static_cast<std::uint32_t>(
               detail::nearest_within(weight / scale(), -below, highest_code - below)) +
           zero();
  }

  MICROGPT_HOST_DEVICE float weight(std::uint32_t code) const {
    return scale() * (static_cast<float>(code) - static_cast<float>(zero()));
  }

  MICROGPT_HOST_DEVICE float scale() const { return detail::bit_cast<float>(word & ~15U); }
  MICROGPT_HOST_DEVICE std::uint32_t zero() const { return word & 15U; }
};

/// A packed matrix that someone else owns. Both arrays are aligned to 16 bytes.
struct Int4View {
  const std::uint32_t* codes = nullptr;   ///< [shape.code_words()]
  const std::uint32_t* groups = nullptr;  ///< [shape.group_words()]
  Int4Shape shape = {};
};

}  // namespace microgpt
