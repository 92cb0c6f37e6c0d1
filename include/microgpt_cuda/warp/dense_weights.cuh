// Readers of a dense matrix in global memory, for block::project. A reader takes a tile of 8 x `rows`
// outputs, in steps of `step` inputs, `depth` steps at a time. Its registers leave room for `resident_warps`
// on a multiprocessor. If an output's weights lie together, long rows are fastest in blocks of
// `warps_for_long_rows`, which is otherwise 0. Only `matrix` is promised of its members. It has these
// functions:
//
//   output     which of the tile's outputs is one of this quad's rows
//   load       this lane's weights of one step, with zeros past the last input
//   multiply   adds one step's products
//   prefetch   in one thread, starts moving its share of the weights of some inputs to the L2 cache
//
// With `Aligned`, the matrix and the tokens must be made of whole, aligned packs, and no load has a branch.
#pragma once

#include <cstdint>
#include <type_traits>

#include "microgpt_cuda/core/matrix_view.hpp"
#include "microgpt_cuda/core/memory_intrinsics.hpp"
#include "microgpt_cuda/core/straddling_pack.cuh"
#include "microgpt_cuda/warp/products.cuh"

namespace microgpt::detail {

/// Loads a pack of weights, of which `count` exist.
template <bool Aligned, class T>
__device__ Pack<T> load_weights(const T* from, int count) {
  if constexpr (!Aligned) return Pack<T>::load_elements(from, count);
  Pack<T> pack{};
  if (count > 0) load_once(pack.words, from);
  return pack;
}

}  // namespace microgpt::detail

namespace microgpt::warp {

/// Weights [outputs, inputs], as torch.nn.Linear keeps them.
template <class T, bool Aligned>
struct NkWeights {
  using Element = T;
  static constexpr bool aligned = Aligned;
  static constexpr int rows = 2;
  static constexpr int depth = (Aligned ? 2 : 1) * static_cast<int>(sizeof(T)) / 2;
  static constexpr int resident_warps = sizeof(T) == 2 ? 32 : 16;
  static constexpr int warps_for_long_rows = resident_warps / 2;
  static constexpr int step = quad_size * pack_size<T>;

  struct Step {
    std::conditional_t<Aligned, Pack<T>, detail::StraddlingPack<T>> packs[rows];
  };

  MatrixView<const T> matrix;

  MICROGPT_HOST_DEVICE int outputs() const { return matrix.rows; }
  __device__ static int output(int row) { return row * quads + quad(); }

  __device__ Step load(int first_output, int input) const {
    Step loaded;
    const int column = input + lane<quad_size>() * pack_size<T>;
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      if constexpr (Aligned) {
        loaded.packs[row] =
            detail::load_weights<true>(start(first_output, row) + column, matrix.columns - column);
      } else {
        loaded.packs[row] = {start(first_output, row), column, matrix.columns};
      }
    }
    return loaded;
  }

  __device__ void prefetch(int first_output, int input, int inputs, Share share) const {
    const int end = ::min(first_output + rows * quads, matrix.rows);
    for (int row = first_output + share.index; row < end; row += share.count) {
      const T* from = matrix.row(row) + input;
      if constexpr (Aligned) {
        detail::prefetch(from, inputs * sizeof(T));
      } else {
        const auto skipped =
            static_cast<int>(-reinterpret_cast<std::uintptr_t>(from) % pack_bytes / sizeof(T));
        detail::prefetch_elements(from + skipped, inputs - skipped);
      }
    }
  }

  template <int Tokens>
  __device__ static void multiply(detail::Products<T, rows, Tokens>& products, const Step& weights,
                                  const detail::TokenPacks<T, Tokens>* x, int tokens) {
    Pack<T> packs[rows];
#pragma unroll
    for (int row = 0; row < rows; ++row) packs[row] = static_cast<Pack<T>>(weights.packs[row]);
    products.add(packs, *x, tokens);
  }

 private:
  /// A row past the last repeats it.
  __device__ const T* start(int first_output, int row) const {
    return matrix.row(::min(first_output + output(row), matrix.rows - 1));
  }
};

/// Weights [inputs, outputs], as GPT-2's files keep them. A lane loads a square of them, and transposes it.
template <class T, bool Aligned>
struct KnWeights {
  using Element = T;
  static constexpr bool aligned = Aligned;
  static constexpr int rows = pack_size<T>;
  static constexpr int depth = 1;
  static constexpr int resident_warps = 16;
  static constexpr int warps_for_long_rows = 0;
  static constexpr int step = quad_size * pack_size<T>;

  struct Step {
    Pack<T> packs[rows];  // one for each input
  };

  MatrixView<const T> matrix;

  MICROGPT_HOST_DEVICE int outputs() const { return matrix.columns; }
  __device__ static int output(int row) { return quad() * rows + row; }

  __device__ Step load(int first_output, int input) const {
    Step loaded;
    const int column = first_output + output(0);
#pragma unroll
    for (int i = 0; i < rows; ++i) {
      const int row = input + lane<quad_size>() * rows + i;
      loaded.packs[i] = detail::load_weights<Aligned>(matrix.row(row) + column,
                                                      row < matrix.rows ? matrix.columns - column : 0);
    }
    return loaded;
  }

  /// A tile's stretch of each row is too short to be worth it.
  __device__ void prefetch(int /*first_output*/, int /*input*/, int /*inputs*/, Share /*share*/) const {}

  template <int Tokens>
  __device__ static void multiply(detail::Products<T, rows, Tokens>& products, const Step& weights,
                                  const detail::TokenPacks<T, Tokens>* x, int tokens) {
    Pack<T> transposed[rows] = {};
#pragma unroll
    for (int i = 0; i < rows * rows; ++i)
      transposed[i / rows].put(i % rows, weights.packs[i % rows].get(i / rows));
    products.add(transposed, *x, tokens);
  }
};

}  // namespace microgpt::warp
