// A matrix of weights times a row of activations for each token, which is nearly all of a pass's work.
//
// Each output is one sum in one order: the products of each block of columns in turn, then the blocks, then
// the bias. It therefore depends neither on the other tokens, nor on the threads, nor on how the weights are
// stored.
#pragma once

#include <algorithm>
#include <cstdint>

#include "microgpt_cuda/backends/cpu/cores.hpp"
#include "microgpt_cuda/backends/cpu/operations.hpp"
#include "microgpt_cuda/backends/cpu/tile.hpp"
#include "microgpt_cuda/backends/cpu/weights.hpp"
#include "microgpt_cuda/core/matrix_view.hpp"

namespace microgpt::detail::cpu {

/// Enough that reading and widening the weights costs little beside the products, and few enough that the
/// tokens' activations stay in the cache from one band to the next.
inline constexpr int most_tokens_at_once = 6 * whole_tiles;

/// Adds some tokens' inputs, times a block of weights, to their sums.
/// A single token uses each weight as it is widened. Several share a widened copy of the block.
template <class Set>
struct BlockProduct {
  float* sums;     ///< [tokens, band_size]
  MatrixView<> x;  ///< [tokens, the block's columns]
  float* widened;  ///< scratch for [the block's columns, band_size]

  MICROGPT_INLINE void add(const StoredMatrix& matrix, int band, int first_column) const {
    matrix.read_block(band, first_column, *this);
    if (x.rows > 1) for_each_tile<Set>(x.rows, *this);
  }

  template <class Weights>
  MICROGPT_INLINE void read(const Weights& weights) const {
    if (x.rows == 1) return add_tile<1>(0, weights);
    for (int input = 0; input < x.columns; ++input) {
      MICROGPT_UNROLL
      for (int output = 0; output < band_size; output += Set::lanes)
        weights.template load<Set>(input, output).store(widened + input * band_size + output);
    }
  }

  template <int Rows>
  MICROGPT_INLINE void tile(int token) const {
    add_tile<Rows>(token, Strided{widened});
  }

  template <int Rows, class Weights>
  MICROGPT_INLINE void add_tile(int token, const Weights& weights) const {
    const float* rows[Rows];
    MICROGPT_UNROLL
    for (int row = 0; row < Rows; ++row) rows[row] = x.row(token + row);
    Tile<Set, Rows> products;
    products.add_products(rows, weights, 0, x.columns);
    products.add_to(sums + token * band_size);
  }
};

/// Writes a band of the columns of `out`, for at most `most_tokens_at_once`.
struct ProjectBand {
  MatrixView<float> out;
  const Linear& linear;
  MatrixView<> x;

  template <class Set>
  MICROGPT_INLINE void run(int band) const {
    alignas(cache_line) float sums[most_tokens_at_once * band_size];
    alignas(cache_line) float widened[StoredMatrix::block_columns * band_size];
    for (int token = 0; token < x.rows; ++token) Tile<Set, 1>().store(sums + token * band_size);
    for (int first = 0; first < x.columns; first += StoredMatrix::block_columns) {
      const MatrixView<> inputs{x.data + first, x.rows, linear.matrix.block_width(first), x.stride};
      BlockProduct<Set>{sums, inputs, widened}.add(linear.matrix, band, first);
    }
    for (int token = 0; token < x.rows; ++token)
      write<Set>(token, band * band_size, sums + token * band_size);
  }

  /// Adds the bias, and leaves out the outputs that only fill up the last band.
  template <class Set>
  MICROGPT_INLINE void write(int token, int first, const float* sums) const {
    const int outputs = std::min(band_size, out.columns - first);
    for (int i = 0; i < outputs; i += Set::lanes) {
      Floats<Set> sum = Floats<Set>::load(sums + i);
      if (!linear.bias.empty()) sum = sum + Floats<Set>::load(&linear.bias[first + i], outputs - i);
      sum.store(out.row(token) + first + i, outputs - i);
    }
  }
};

/// out = x matrix^T + bias
inline void project(Matrix& out, const Linear& linear, const Matrix& x, const Cores& cores) {
  reshape(out, x.rows, linear.matrix.rows());
  for (int first = 0; first < x.rows; first += most_tokens_at_once) {
    const int tokens = std::min(most_tokens_at_once, x.rows - first);
    const ProjectBand kernel{
        {out.row(first), tokens, out.columns}, linear, {x.row(first), tokens, x.columns}};
    cores.for_each(linear.matrix.bands(), std::int64_t{band_size} * tokens * x.columns, kernel);
  }
}

}  // namespace microgpt::detail::cpu
