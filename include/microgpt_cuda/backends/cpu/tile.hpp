// The inner loop of every product: the projections, and both halves of attention.
#pragma once

#include <cstddef>

#include "microgpt_cuda/backends/cpu/floats.hpp"

namespace microgpt::detail::cpu {

/// How many outputs a product works on side by side. They are called a band.
inline constexpr int band_size = 32;

/// Reads a band's weights that lie as [inputs, stride].
struct Strided {
  const float* weights;
  int stride = band_size;

  /// What one input is multiplied by, for a vector of outputs from `output` on.
  template <class Set>
  MICROGPT_INLINE Floats<Set> load(int input, int output) const {
    return Floats<Set>::load(weights + static_cast<std::ptrdiff_t>(input) * stride + output);
  }
};

/// The sums of a band for `Rows` rows of inputs, in registers. A weight is loaded once for all the rows.
/// Each sum has a lane to itself and takes its inputs in order, so its bits do not depend on `Rows`.
template <class Set, int Rows>
class Tile {
 public:
  MICROGPT_INLINE Tile() {
    MICROGPT_UNROLL
    for (int i = 0; i < Rows * vectors; ++i) sums_[i] = 0;
  }

  /// Goes on from `sums`, as [Rows, band_size].
  MICROGPT_INLINE explicit Tile(const float* sums) {
    MICROGPT_UNROLL
    for (int i = 0; i < Rows * vectors; ++i) sums_[i] = Floats<Set>::load(sums + i * Set::lanes);
  }

  /// sum[row, output] += rows[row][input] x weights[input, output], for each input from `first` to `end`.
  /// `weights` has a `load` like Strided's.
  template <class Weights>
  MICROGPT_INLINE void add_products(const float* const* rows, const Weights& weights, int first, int end) {
    for (int input = first; input < end; ++input) {
      MICROGPT_UNROLL
      for (int vector = 0; vector < vectors; ++vector) {
        const Floats<Set> weight = weights.template load<Set>(input, vector * Set::lanes);
        MICROGPT_UNROLL
        for (int row = 0; row < Rows; ++row) {
          Floats<Set>& sum = sums_[row * vectors + vector];
          sum = weight.multiply_add(rows[row][input], sum);
        }
      }
    }
  }

  /// Writes the sums as [Rows, stride].
  MICROGPT_INLINE void store(float* out, int stride = band_size) const {
    MICROGPT_UNROLL
    for (int i = 0; i < Rows * vectors; ++i)
      sums_[i].store(out + i / vectors * stride + i % vectors * Set::lanes);
  }

  /// Adds the sums to `out`, as [Rows, band_size].
  MICROGPT_INLINE void add_to(float* out) const {
    MICROGPT_UNROLL
    for (int i = 0; i < Rows * vectors; ++i, out += Set::lanes)
      (Floats<Set>::load(out) + sums_[i]).store(out);
  }

 private:
  static constexpr int vectors = band_size / Set::lanes;  // in a row

  Floats<Set> sums_[Rows * vectors];
};

// The heights of tiles, besides one row. Each further height would take longer to compile.
inline constexpr int tall_tile = 8;   ///< keeps AVX-512 busy
inline constexpr int short_tile = 3;  ///< fills the registers of AVX2 and NEON
/// A number of rows that either height covers with none left over.
inline constexpr int whole_tiles = tall_tile * short_tile;

/// Whether the registers hold a tile's sums, an input for each of its rows, and a weight.
template <class Set>
constexpr bool tile_fits(int rows) {
  return rows * (band_size / Set::lanes) + rows + 1 <= Set::registers;
}

/// Covers `count` rows with the tallest tiles that fit, by calling `work.tile<Rows>(first_row)`.
template <class Set, class Work>
MICROGPT_INLINE inline void for_each_tile(int count, const Work& work) {
  int first = 0;
  if constexpr (tile_fits<Set>(tall_tile)) {
    for (; first + tall_tile <= count; first += tall_tile) work.template tile<tall_tile>(first);
  }
  if constexpr (tile_fits<Set>(short_tile)) {
    for (; first + short_tile <= count; first += short_tile) work.template tile<short_tile>(first);
  }
  for (; first < count; ++first) work.template tile<1>(first);
}

}  // namespace microgpt::detail::cpu
