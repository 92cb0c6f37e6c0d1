#pragma once

#include <cstdint>
#include <type_traits>

#include "microgpt_cuda/core/pack.cuh"
#include "microgpt_cuda/warp/lanes.cuh"

namespace microgpt::warp {

/// The tensor cores see a warp as eight quads of four lanes.
inline constexpr int quad_size = 4;
inline constexpr int quads = size / quad_size;

__device__ inline int quad() { return lane() / quad_size; }

/// C [16, 8] += A [16, 16] x B [16, 8], for a 16-bit `T`, with all three in registers. Each word is a pair of
/// neighbours along the summed index k. With q = `quad()` and i = 2 x `lane<4>()`, a lane holds:
///
///     a: A[q, i]  A[q + 8, i]  A[q, i + 8]  A[q + 8, i + 8]
///     b: B[i, q]  B[i + 8, q]
///     c: C[q, i]  C[q, i + 1]  C[q + 8, i]  C[q + 8, i + 1]
///
/// Where the tensor cores do not take `T`, shuffles do the same.
template <class T>
__device__ void mma(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
  static_assert(sizeof(T) == 2);
  if (detail::try_mma<std::is_same_v<T, Half>>(c, a, b)) return;
  const auto from_lane = [](int source, std::uint32_t low, std::uint32_t high) {
    const unsigned long long both =
        __shfl_sync(all_lanes, static_cast<unsigned long long>(high) << 32 | low, source);
    return Pack<T>{{static_cast<std::uint32_t>(both), static_cast<std::uint32_t>(both >> 32), 0, 0}};
  };
#pragma unroll 1
  for (int i = 0; i < quad_size; ++i) {
    const int left = 2 * lane<quad_size>() * quad_size + i;
    const Pack<T> rows[] = {from_lane(quad() * quad_size + i, a[0], a[2]),
                            from_lane(quad() * quad_size + i, a[1], a[3])};
    const Pack<T> columns[] = {from_lane(left, b[0], b[1]), from_lane(left + quad_size, b[0], b[1])};
#pragma unroll
    for (int k = 0; k < 4; ++k) {
#pragma unroll
      for (int j = 0; j < 4; ++j) c[j] += rows[j / 2][k] * columns[j % 2][k];
    }
  }
}

}  // namespace microgpt::warp

namespace microgpt::detail {

/// What a square of 16 x 16 elements is to `warp::mma`.
enum class Operand {
  a,             ///< A
  b,             ///< two Bs side by side, whose words are the first two and the last two
  transposed_b,  ///< the same, stored with the summed index along its rows
};

/// A warp loads the square that starts at `corner`, in shared memory. Its rows are aligned to 16 bytes.
template <Operand Kind, class T>
__device__ void load_square(std::uint32_t (&words)[4], const T* corner, int stride) {
  // A word comes from one quarter of the square.
  const auto quarter = [&](int word) {
    const int down = Kind == Operand::transposed_b ? word / 2 : word % 2;
    const int across = Kind == Operand::transposed_b ? word % 2 : word / 2;
    return corner + 8 * (down * stride + across);
  };
  constexpr bool transposes = Kind == Operand::b;
  if (try_load_matrices<transposes>(words, quarter(warp::lane() / 8) + warp::lane<8>() * stride)) return;
  const int k = 2 * warp::lane<warp::quad_size>();
  const int next = transposes ? stride : 1;
#pragma unroll
  for (int word = 0; word < 4; ++word) {
    const T* pair = quarter(word) + k * next + warp::quad() * (transposes ? 1 : stride);
    words[word] = pair[0].bits | static_cast<std::uint32_t>(pair[next].bits) << 16;
  }
}

}  // namespace microgpt::detail
