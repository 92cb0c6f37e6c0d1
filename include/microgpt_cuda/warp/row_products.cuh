// One token times a few rows that lie in shared memory. `x` and the rows are aligned to 16 bytes, and `count`
// is a whole number of packs. Several warps can `share` the inputs, and each then gets its part of the sums.
#pragma once

#include "microgpt_cuda/warp/int4_weights.cuh"

namespace microgpt::detail {

/// A warp's share of two rows, in its registers, so that they can be loaded before `x` is there.
template <class T>
class RowPair {
 public:
  /// The inputs that the warp takes at a time, and how many times at most.
  static constexpr int turn = warp::size * pack_size<T>;
  static constexpr int most_turns = 4;

  /// The inputs will be `x` bytes after what `times` is given, and a pack of zeros `zeros` bytes after.
  __device__ void load(const char* first, const char* second, int count, Share share, int x, int zeros) {
    const int last = count * static_cast<int>(sizeof(T)) - pack_bytes;
#pragma unroll
    for (int i = 0; i < most_turns; ++i) {
      const int at = ((share.index + i * share.count) * warp::size + warp::lane()) * pack_bytes;
      const Pack<T> rows[] = {*reinterpret_cast<const Pack<T>*>(first + ::min(at, last)),
                              *reinterpret_cast<const Pack<T>*>(second + ::min(at, last))};
#pragma unroll
      for (int j = 0; j < 8; ++j) words_[i][j / 4][j % 4] = rows[j % 2].words[j / 2];
      x_[i] = computed_now(at <= last ? x + at : zeros);
    }
  }

  /// The two products, in lane 0.
  __device__ float2 times(const char* base) const {
    float sums[2][4] = {};
#pragma unroll
    for (int i = 0; i < most_turns; ++i) {
      const auto input = *reinterpret_cast<const Pack<T>*>(base + x_[i]);
#pragma unroll
      for (int half = 0; half < 2; ++half)
        add(sums[half], words_[i][half], {input.words[2 * half], input.words[2 * half + 1]});
    }
    const auto total = [&](int row) {
      const float even = sums[0][2 * row] + sums[1][2 * row];
      const float odd = sums[0][2 * row + 1] + sums[1][2 * row + 1];
      if constexpr (sizeof(T) == 4) return warp::sum(even + odd);
      // The diagonal is in lanes 0, 4, 9, 13, 18, 22, 27 and 31.
      float diagonal = warp::quad() % 2 == 0 ? even : odd;
      for (const int partner : {4, 9, 18}) diagonal += __shfl_xor_sync(warp::all_lanes, diagonal, partner);
      return diagonal;
    };
    return {total(0), total(1)};
  }

 private:
  /// The tensor cores would need 16 rows, so they get each quad's stretch of the same row in their place, and
  /// each quad's stretch of `x` in place of 8 tokens. The result's diagonal adds up to the product, with no
  /// element converted.
  __device__ static void add(float (&sums)[4], const std::uint32_t (&weights)[4],
                             const std::uint32_t (&x)[2]) {
    if constexpr (sizeof(T) == 2) {
      warp::mma<T>(sums, weights, x);
    } else {
#pragma unroll
      for (int j = 0; j < 4; ++j)
        sums[j % 2 * 2 + j / 2] += bit_cast<float>(weights[j]) * bit_cast<float>(x[j / 2]);
    }
  }

  std::uint32_t words_[most_turns][2][4];  // of the two rows in turn, as `mma` takes them
  int x_[most_turns];
};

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
