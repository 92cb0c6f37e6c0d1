// One token times a few rows that lie in shared memory. `x` and the rows are aligned to 16 bytes, and `count`
// is a whole number of packs. Several warps can `share` the inputs, and each then gets its part of the sums.
#pragma once

#include "microgpt_cuda/warp/int4_weights.cuh"

namespace microgpt::detail {

/// The inputs that a warp takes at a time in `dot_pair`.
template <class T>
inline constexpr int dot_turn = warp::size * pack_size<T>;

/// The products of two rows with `x`, in every lane.
///
/// The tensor cores would need 16 rows, so they get each quad's stretch of the same row in their place, and
/// each quad's stretch of `x` in place of 8 tokens. The result's diagonal adds up to the product, with no
/// element converted.
template <class T>
__device__ float2 dot_pair(const T* first, const T* second, const T* x, int count, Share share = {}) {
  float sums[2][4] = {};
#pragma unroll 1
  for (int start = share.index * dot_turn<T>; start < count; start += share.count * dot_turn<T>) {
    const int at = start + warp::lane() * pack_size<T>;
    const auto load = [&](const T* row) {
      return *reinterpret_cast<const Pack<T>*>(row + ::min(at, count - pack_size<T>));
    };
    const Pack<T> a = load(first);
    const Pack<T> b = load(second);
    const Pack<T> input = at < count ? load(x) : Pack<T>{};
    if constexpr (sizeof(T) == 2) {
      warp::mma<T>(sums[0], {a.words[0], b.words[0], a.words[1], b.words[1]},
                   {input.words[0], input.words[1]});
      warp::mma<T>(sums[1], {a.words[2], b.words[2], a.words[3], b.words[3]},
                   {input.words[2], input.words[3]});
    } else {
#pragma unroll
      for (int j = 0; j < 8; ++j) sums[j % 2][j / 2 % 2 + j / 4 * 2] += (j < 4 ? a : b)[j % 4] * input[j % 4];
    }
  }
  const auto total = [&](int row) {
    const float even = sums[0][2 * row] + sums[1][2 * row];
    const float odd = sums[0][2 * row + 1] + sums[1][2 * row + 1];
    if constexpr (sizeof(T) == 4) return warp::sum(even + odd);
    return warp::sum(warp::lane<warp::quad_size>() != warp::quad() / 2 ? 0
                     : warp::quad() % 2 == 0                           ? even
                                                                       : odd);
  };
  return {total(0), total(1)};
}

/// The inputs that a warp takes at a time in `dot_band`: one group.
inline constexpr int band_turn = 2 * Int4Shape::tile_columns;

/// The products with `x` of a band of 16 rows of 4-bit weights, in groups of `band_turn`, as core/int4.hpp
/// lays it out. Each lane of a quad gets those of rows 2 x `quad()` and the next.
template <class T>
__device__ float2 dot_band(const std::uint32_t* codes, const std::uint32_t* groups, const T* x, int count,
                           Share share = {}) {
  using Weights = warp::Int4Weights<T, true>;
  Products<T, 2, warp::quads> products;
#pragma unroll 2
  for (int group = share.index; group * band_turn < count; group += share.count) {
    typename Weights::Step step;
    step.groups[0] =
        reinterpret_cast<const typename Weights::GroupPair*>(groups)[group * warp::quads + warp::quad()];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int tile = ::min(2 * group + i, (count - 1) / Weights::step);  // one past the last meets zeros
      const auto words = reinterpret_cast<const Pack<T>*>(codes)[tile * warp::size + warp::lane()];
      TokenPacks<T, warp::quads> inputs[2] = {};  // every quad has the same token
#pragma unroll
      for (int j = 0; j < 4; ++j) step.codes[0][j] = words.words[j];
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const int at = group * band_turn +
                       ((2 * i + j) * warp::quad_size + warp::lane<warp::quad_size>()) * pack_size<T>;
        if (at < count) inputs[j].packs[0] = *reinterpret_cast<const Pack<T>*>(x + at);
      }
      Weights::multiply(products, step, inputs, 1);
    }
  }
  return {products.sums[0][0][0], products.sums[0][0][2]};
}

}  // namespace microgpt::detail
