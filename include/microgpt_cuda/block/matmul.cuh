// Matrix-vector products for a whole block. All `threads` threads of a one-dimensional block of whole warps
// call them with the same arguments, after a barrier that made the inputs visible. They end with
// __syncthreads(). `threads` is a size as in core/size.hpp, and `store` is as in warp/matmul.cuh.
//
// They work in whole tiles (core/tiles.hpp). So `x` must be aligned to 16 bytes and padded with zeros to a
// tile's columns, and `out` needs room up to a tile's rows. All may be in shared or in global memory, and
// `out` must not overlap the inputs.
#pragma once

#include <cstddef>

#include "microgpt_cuda/core/intrinsics.hpp"
#include "microgpt_cuda/core/tiles.hpp"
#include "microgpt_cuda/warp/matmul.cuh"

namespace microgpt::detail {

__device__ inline float dot(float4 a, float4 b) {
  return fmaf(a.x, b.x, a.y * b.y) + fmaf(a.z, b.z, a.w * b.w);
}

/// Where the rows and the threads are static, a warp takes all its tiles of a column at once: their loads are
/// in flight together, and share one load of x.
MICROGPT_HOST_DEVICE constexpr int tiles_at_once(int tile_rows, int static_rows, int static_threads) {
  return static_rows > 0 && static_threads > 0
             ? pieces(static_rows, tile_rows * (static_threads / warp::size))
             : 1;
}

/// Stores each row's product times `scale(squares)`, where `squares` is a lane's share of those of `x`.
template <int Lanes, class Rows, class Columns, class Threads, class Scale, class Store>
__device__ void block_matmul(float* out, TiledView<Lanes, Rows, Columns> matrix, const float* x,
                             Threads threads, Scale scale, Store store) {
  using Tile = Tiles<Lanes>;
  constexpr bool one_pass = static_limit<Rows> > 0 && static_limit<Threads> > 0;
  constexpr int depth = tiles_at_once(Tile::rows, static_limit<Rows>, static_limit<Threads>);
  [[maybe_unused]] constexpr int loads_in_flight = static_limit<Columns> > 0 ? unrolling<Columns> : 8;
  const int warps = threads / warp::size;
  const int tiles_down = pieces(matrix.rows, Tile::rows);
  const int tiles_across = pieces(matrix.columns, Tile::columns);
  const auto* weights = reinterpret_cast<const float4*>(matrix.data) + warp::lane();
  const auto* inputs = reinterpret_cast<const float4*>(x) + warp::lane<Lanes>();

#pragma unroll 1
  for (int first = warp::index(); one_pass || first < tiles_down; first += warps) {
    float products[depth] = {};
    float squares = 0;
#pragma unroll loads_in_flight
    for (int across = 0; across < tiles_across; ++across) {
      const float4 input = inputs[across * Lanes];
      squares += dot(input, input);
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        const std::ptrdiff_t down = first + i * warps;
        const bool inside = !one_pass || down < tiles_down;
        products[i] += dot(inside ? weights[(down * tiles_across + across) * warp::size] : float4{}, input);
      }
    }
#pragma unroll
    for (float& product : products) product = warp::sum<Lanes>(product);
    const float factor = scale(squares);
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      const int down = first + i * warps;
      if (down < tiles_down && warp::lane<Lanes>() == 0) {
        store(out[down * Tile::rows + warp::lane() / Lanes], factor * products[i]);
      }
    }
    if (one_pass) break;
  }
  __syncthreads();
}

}  // namespace microgpt::detail

namespace microgpt::block {

/// `out` = `matrix` times `x`.
template <int Lanes, class Rows, class Columns, class Threads, class Store = warp::Assign>
__device__ void matmul(float* out, TiledView<Lanes, Rows, Columns> matrix, const float* x, Threads threads,
                       Store store = {}) {
  detail::block_matmul(out, matrix, x, threads, [](float /*squares*/) { return 1.F; }, store);
}

/// `out` = `matrix` times RMSNorm(`x`). The norm only scales the products, so it takes no stage of its own:
/// each row's lanes square the `x` that they load anyway.
template <int Lanes, class Rows, class Columns, class Threads, class Store = warp::Assign>
__device__ void rmsnorm_matmul(float* out, TiledView<Lanes, Rows, Columns> matrix, const float* x,
                               float epsilon, Threads threads, Store store = {}) {
  const auto scale = [&](float squares) {
    return detail::fast_rsqrt(__fdividef(warp::sum<Lanes>(squares), static_cast<float>(matrix.columns)) +
                              epsilon);
  };
  detail::block_matmul(out, matrix, x, threads, scale, store);
}

}  // namespace microgpt::block
