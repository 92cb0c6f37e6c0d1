// A warp's tiles of a matrix (core/tiles.hpp), for block/matmul.cuh. The warps take the rows of tiles in
// turn.
#pragma once

#include <cstddef>

#include "microgpt_cuda/core/memory_intrinsics.hpp"
#include "microgpt_cuda/core/pack.cuh"
#include "microgpt_cuda/core/tiles.hpp"
#include "microgpt_cuda/warp/lanes.cuh"

namespace microgpt::detail {

/// Tiles that are read as they are needed. With static rows and threads, a warp takes all its tiles of a
/// column at once: their loads are in flight together, and share one load of x.
template <int Lanes, class Rows, class Columns, class Threads>
struct WarpTiles {
  using Tile = Tiles<Lanes>;
  static constexpr int lanes = Lanes;
  static constexpr int static_warps = static_limit<Threads> / warp::size;
  static constexpr bool one_pass = static_limit<Rows> > 0 && static_warps > 0;
  static constexpr int depth =
      pieces(one_pass ? static_limit<Rows> : 1, one_pass ? Tile::rows* static_warps : 1);
  static constexpr int loads_in_flight = static_limit<Columns> > 0 ? unrolling<Columns> : 8;

  TiledView<Lanes, Rows, Columns> matrix;
  Threads threads;

  __device__ int warps() const { return threads / warp::size; }
  __device__ int tiles_down() const { return pieces(matrix.rows, Tile::rows); }
  __device__ int tiles_across() const { return pieces(matrix.columns, Tile::columns); }

  /// Whether a pass that starts at the row of tiles `first` has a tile number `i`. It is often a constant.
  __device__ bool has(int first, int i) const {
    return !one_pass || tiles_down() == depth * warps() || first + i * warps() < tiles_down();
  }

  /// This lane's weights there, in the column of tiles `across`.
  __device__ float4 weights(int first, int i, int across) const {
    return has(first, i) ? *address(first, i, across) : float4{};
  }

  __device__ const float4* address(int first, int i, int across) const {
    const float4* own = reinterpret_cast<const float4*>(matrix.data) + warp::lane();
    own += static_cast<std::ptrdiff_t>(first) * tiles_across() * warp::size;
    return own + (i * warps() * tiles_across() + across) * warp::size;
  }
};

/// The same tiles in registers, for sizes that are all static and a matrix in global memory. Their loads
/// start when it is made, and so can be under way during earlier stages. They pass the L1 cache by.
template <class Source>
class HeldTiles : public Source {
 public:
  __device__ explicit HeldTiles(const Source& source) : Source(source) {
#pragma unroll
    for (int i = 0; i < Source::depth * columns; ++i) {
      Pack<float> pack{};
      if (source.has(warp::index(), i / columns))
        load_constant_once(pack.words, source.address(warp::index(), i / columns, i % columns));
      held_[i / columns][i % columns] = bit_cast<float4>(pack);
    }
  }

  __device__ float4 weights(int /*first*/, int i, int across) const { return held_[i][across]; }

 private:
  static constexpr int columns =
      pieces(static_limit<decltype(Source::matrix.columns)>, Source::Tile::columns);

  float4 held_[Source::depth][columns];
};

}  // namespace microgpt::detail
