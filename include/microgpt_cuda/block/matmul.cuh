// Matrix-vector products for a whole block. All `threads` threads of a one-dimensional block of whole warps
// call them with the same arguments, after a barrier that made the inputs visible. They end with
// __syncthreads(). `threads` is a size as in core/size.hpp, and `store` is as in warp/matmul.cuh.
//
// They work in whole tiles (core/tiles.hpp). So `x` must be aligned to 16 bytes and padded with zeros to a
// tile's columns, and `out` needs room up to a tile's rows. All may be in shared or in global memory, and
// `out` must not overlap the inputs.
#pragma once

#include "microgpt_cuda/block/tiles.cuh"
#include "microgpt_cuda/core/intrinsics.hpp"
#include "microgpt_cuda/warp/matmul.cuh"

namespace microgpt::detail {

/// A sum of products, in two chains of FMAs.
struct DotProduct {
  float even = 0;
  float odd = 0;

  __device__ void add(float4 a, float4 b) {
    even = fmaf(a.z, b.z, fmaf(a.x, b.x, even));
    odd = fmaf(a.w, b.w, fmaf(a.y, b.y, odd));
  }
  __device__ float total() const { return even + odd; }
};

/// Stores each row's product times `scale(squares)`, where `squares` is a lane's share of those of `x`.
/// `tiles` are `WarpTiles` or `HeldTiles`.
template <class Own, class Scale, class Store>
__device__ void scaled_matmul(float* out, const Own& tiles, const float* x, Scale scale, Store store) {
  constexpr int lanes = Own::lanes;
  const auto* inputs = reinterpret_cast<const float4*>(x) + warp::lane<lanes>();
#pragma unroll 1
  for (int first = warp::index(); Own::one_pass || first < tiles.tiles_down(); first += tiles.warps()) {
    DotProduct sums[Own::depth];
    DotProduct squares;
#pragma unroll Own::loads_in_flight
    for (int across = 0; across < tiles.tiles_across(); ++across) {
      const float4 input = inputs[across * lanes];
      squares.add(input, input);
#pragma unroll
      for (int i = 0; i < Own::depth; ++i) sums[i].add(tiles.weights(first, i, across), input);
    }
    float products[Own::depth];
#pragma unroll
    for (int i = 0; i < Own::depth; ++i) products[i] = warp::sum<lanes>(sums[i].total());
    const float factor = scale(squares.total());
#pragma unroll
    for (int i = 0; i < Own::depth; ++i) {
      const int row = (first + i * tiles.warps()) * Own::Tile::rows + warp::lane() / lanes;
      if (tiles.has(first, i) && warp::lane<lanes>() == 0) store(out[row], factor * products[i]);
    }
    if (Own::one_pass) break;
  }
  __syncthreads();
}

/// `block::matmul` for such tiles.
template <class Own, class Store = warp::Assign>
__device__ void tiles_matmul(float* out, const Own& tiles, const float* x, Store store = {}) {
  scaled_matmul(out, tiles, x, [](float /*squares*/) { return 1.F; }, store);
}

/// And `block::rmsnorm_matmul`.
template <class Own, class Store = warp::Assign>
__device__ void rmsnorm_tiles_matmul(float* out, const Own& tiles, const float* x, float epsilon,
                                     Store store = {}) {
  const auto scale = [&](float squares) {
    const auto columns = static_cast<float>(tiles.matrix.columns);
    return fast_rsqrt(__fdividef(warp::sum<Own::lanes>(squares), columns) + epsilon);
  };
  scaled_matmul(out, tiles, x, scale, store);
}

}  // namespace microgpt::detail

namespace microgpt::block {

/// `out` = `matrix` times `x`.
template <int Lanes, class Rows, class Columns, class Threads, class Store = warp::Assign>
__device__ void matmul(float* out, TiledView<Lanes, Rows, Columns> matrix, const float* x, Threads threads,
                       Store store = {}) {
  detail::tiles_matmul(out, detail::WarpTiles<Lanes, Rows, Columns, Threads>{matrix, threads}, x, store);
}

/// `out` = `matrix` times RMSNorm(`x`). The norm only scales the products, so it takes no stage of its own:
/// each row's lanes square the `x` that they load anyway.
template <int Lanes, class Rows, class Columns, class Threads, class Store = warp::Assign>
__device__ void rmsnorm_matmul(float* out, TiledView<Lanes, Rows, Columns> matrix, const float* x,
                               float epsilon, Threads threads, Store store = {}) {
  const detail::WarpTiles<Lanes, Rows, Columns, Threads> tiles{matrix, threads};
  detail::rmsnorm_tiles_matmul(out, tiles, x, epsilon, store);
}

}  // namespace microgpt::block
