// Some rows of weights times a few tokens, summed in a warp's registers.
//
// One step covers four packs of inputs: lane i of each quad holds pack i, of `Rows` rows of weights and of
// one token in every eight. A sum does not care which input is which, so long as weights and tokens agree.
// Both therefore go from memory to the tensor cores as they are, with no shared memory in between.
#pragma once

#include "microgpt_cuda/core/pack.cuh"
#include "microgpt_cuda/warp/mma.cuh"
#include "microgpt_cuda/warp/reduce.cuh"

namespace microgpt::detail {

/// A lane's share of one step's tokens: its pack of token `quad()`, then of `quad()` + 8.
template <class T, int Tokens>
struct TokenPacks {
  static_assert(Tokens == 8 || Tokens == 16);
  Pack<T> packs[Tokens / warp::quads];
};

/// For each quad's `Rows` rows, their products with up to `Tokens` tokens. 16-bit types use tensor cores.
template <class T, int Rows, int Tokens>
struct Products {
  float sums[Rows / 2][Tokens / warp::quads][4] = {};

  __device__ void add(const Pack<T> (&weights)[Rows], const TokenPacks<T, Tokens>& x, int /*tokens*/) {
#pragma unroll
    for (int word = 0; word < 4; word += 2) {
#pragma unroll
      for (int pair = 0; pair < Rows / 2; ++pair) {
        const auto& upper = weights[2 * pair].words;
        const auto& lower = weights[2 * pair + 1].words;
#pragma unroll
        for (int eight = 0; eight < Tokens / warp::quads; ++eight) {
          warp::mma<T>(sums[pair][eight], {upper[word], lower[word], upper[word + 1], lower[word + 1]},
                       {x.packs[eight].words[word], x.packs[eight].words[word + 1]});
        }
      }
    }
  }

  /// Adds the products of `other`, each row's times its scale.
  __device__ void add_scaled(const Products& other, const float (&scales)[Rows]) {
#pragma unroll
    for (int i = 0; i < Rows * Tokens / warp::quad_size; ++i) {
      const int row = i % Rows;
      const int eight = i / Rows / 2;
      const int place = row % 2 * 2 + i / Rows % 2;
      sums[row / 2][eight][place] += scales[row] * other.sums[row / 2][eight][place];
    }
  }

  /// Calls `visit(row, token, product)` in one lane of the quad, for each row and the first `tokens` tokens.
  template <class Visit>
  __device__ void for_each(int tokens, Visit visit) const {
#pragma unroll
    for (int i = 0; i < Rows * Tokens / warp::quad_size; ++i) {
      const int row = i % Rows;
      const int eight = i / Rows / 2;
      const int token = eight * warp::quads + 2 * warp::lane<warp::quad_size>() + i / Rows % 2;
      if (token < tokens) visit(row, token, sums[row / 2][eight][row % 2 * 2 + i / Rows % 2]);
    }
  }
};

/// Tensor cores would round floats to TF32, so these use FMAs, and shuffles hand each token to every quad.
template <int Rows, int Tokens>
struct Products<float, Rows, Tokens> {
  float sums[Tokens][Rows] = {};

  __device__ void add(const Pack<float> (&weights)[Rows], const TokenPacks<float, Tokens>& x, int tokens) {
#pragma unroll
    for (int token = 0; token < Tokens; ++token) {
      if (token % 4 == 0 && token >= tokens) break;  // four at a time, so that their shuffles overlap
#pragma unroll
      for (int i = 0; i < pack_size<float>; ++i) {
        const float input =
            __shfl_sync(warp::all_lanes, x.packs[token / warp::quads][i],
                        token % warp::quads * warp::quad_size + warp::lane<warp::quad_size>());
#pragma unroll
        for (int row = 0; row < Rows; ++row) sums[token][row] += weights[row][i] * input;
      }
    }
  }

  template <class Visit>
  __device__ void for_each(int tokens, Visit visit) const {
#pragma unroll
    for (int token = 0; token < Tokens; ++token) {
      if (token >= tokens) break;
#pragma unroll
      for (int row = 0; row < Rows; ++row) {
        const float product = warp::sum<warp::quad_size>(sums[token][row]);
        if (warp::lane<warp::quad_size>() == row % warp::quad_size) visit(row, token, product);
      }
    }
  }
};

/// With 16 tokens, those shuffles would take longer than the memory. So a quad takes half of the tokens, from
/// the four quads of its own half of the warp, and twice the rows: its own, and those of its twin in the
/// other half. That saves up to half the shuffles, and each sum has the same order.
template <int Rows>
struct Products<float, Rows, 16> {
  static constexpr int near_quads = warp::quads / 2;
  static constexpr int to_twin = warp::size / 2;

  /// [own rows or the twin's, `quad()` ^ the tokens' quad, their eight, row]
  float sums[2][near_quads][2][Rows] = {};

  __device__ void add(const Pack<float> (&weights)[Rows], const TokenPacks<float, 16>& x, int /*tokens*/) {
#pragma unroll
    for (int i = 0; i < pack_size<float>; ++i) {
      float twins[Rows];
#pragma unroll
      for (int row = 0; row < Rows; ++row)
        twins[row] = __shfl_xor_sync(warp::all_lanes, weights[row][i], to_twin);
#pragma unroll
      for (int token = 0; token < 2 * near_quads; ++token) {
        const int near = token / 2;
        const float own = x.packs[token % 2][i];
        const float input = near == 0 ? own : __shfl_xor_sync(warp::all_lanes, own, near * warp::quad_size);
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
          sums[0][near][token % 2][row] += weights[row][i] * input;
          sums[1][near][token % 2][row] += twins[row] * input;
        }
      }
    }
  }

  template <class Visit>
  __device__ void for_each(int tokens, Visit visit) const {
#pragma unroll
    for (int i = 0; i < 2 * warp::quads; ++i) {
      const int other = i / 2;
      const int token = i % 2 * warp::quads + (warp::quad() ^ other);
#pragma unroll
      for (int row = 0; row < Rows; ++row) {
        float product = warp::sum<warp::quad_size>(sums[other / near_quads][other % near_quads][i % 2][row]);
        if (other >= near_quads) product = __shfl_xor_sync(warp::all_lanes, product, to_twin);
        if (token < tokens && warp::lane<warp::quad_size>() == row % warp::quad_size)
          visit(row, token, product);
      }
    }
  }
};

}  // namespace microgpt::detail
