// Flash attention for long prompts, where a block of four warps takes many consecutive tokens of one head.
// Keys and values are staged in shared memory, 64 positions a step, so the block reads each only once. The
// values arrive while the keys are multiplied, and the next keys while the values are.
#pragma once

#include <cstddef>
#include <cstdint>

#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/core/copy_intrinsics.hpp"
#include "microgpt_cuda/core/paged_cache.hpp"
#include "microgpt_cuda/warp/tile_softmax.cuh"

namespace microgpt::detail {

/// The tiles of queries that a warp's registers hold.
constexpr int most_staged_tiles(int max_head_size) { return max_head_size <= 128 ? 2 : 1; }

/// The block's shared memory. Each warp has so many `Tiles` of queries.
template <class T, int MaxHeadSize, int Tiles>
struct Stage {
  static constexpr int warps = 4;
  static constexpr int tiles = Tiles;
  static constexpr int warp_tokens = tiles * warp::flash_tile;
  static constexpr int tokens = warps * warp_tokens;
  static constexpr int step = warps * warp::flash_tile;
  static constexpr int stride = MaxHeadSize + pack_size<T>;  ///< the spare pack spreads rows over the banks

  using Tile = T[warp::flash_tile][stride];

  Tile queries[warps][tiles];
  Tile keys[warps];
  Tile values[warps];

  /// A warp starts copying `rows` to `tile`. The last is repeated, since an unused slot may hold a NaN that
  /// no zero weight would hide. Zeros follow each.
  __device__ static void fill(Tile& tile, MatrixView<const T> rows) {
    constexpr int lanes = MaxHeadSize / pack_size<T>;
    const int column = warp::lane<lanes>() * pack_size<T>;
#pragma unroll
    for (int first = 0; first < warp::flash_tile; first += warp::size / lanes) {
      const int row = first + warp::lane() / lanes;
      copy_async(&tile[row][column], rows.data + (::min(row, rows.rows - 1) * rows.stride + column),
                 column < rows.columns);
    }
  }
};

/// A warp's share of the block's tokens.
template <class T, int MaxHeadSize, int Tiles>
class StagedRows {
 public:
  using Memory = Stage<T, MaxHeadSize, Tiles>;
  using Scores = float[Memory::tiles][Memory::step / 8][4];

  __device__ static void score(Scores& scores, const Memory& stage) {
#pragma unroll
    for (int element = 0; element < MaxHeadSize; element += 16) {
      std::uint32_t queries[Memory::tiles][4];
#pragma unroll
      for (int tile = 0; tile < Memory::tiles; ++tile)
        load_square<Operand::a>(queries[tile], &stage.queries[warp::index()][tile][0][element],
                                Memory::stride);
#pragma unroll
      for (int n = 0; n < Memory::warps; ++n)
        multiply<Operand::transposed_b>(scores, 2 * n, queries, &stage.keys[n][0][element]);
    }
  }

  /// Turns the scores of the positions from `first` into weights. Most steps have nothing to hide.
  __device__ void weigh(Scores& scores, Sight sight, int first, float scale) {
    const bool sees_all = first + Memory::step - 1 <= sight.position &&
                          first >= sight.from_row(Memory::warp_tokens - 1).earliest();
    if (!sees_all) {
#pragma unroll
      for (int tile = 0; tile < Memory::tiles; ++tile)
        sight.from_row(tile * warp::flash_tile).hide(scores[tile], first);
    }
#pragma unroll
    for (int tile = 0; tile < Memory::tiles; ++tile) softmax_[tile].weigh(scores[tile], sums_[tile], scale);
  }

  __device__ void add(const Scores& weights, const Memory& stage) {
#pragma unroll
    for (int n = 0; n < Memory::warps; ++n) {
      std::uint32_t rounded[Memory::tiles][4];
#pragma unroll
      for (int i = 0; i < 4 * Memory::tiles; ++i) {
        const float* pair = weights[i / 4][2 * n + i % 4 / 2] + i % 2 * 2;
        rounded[i / 4][i % 4] = rounded_pair<T>(pair[0], pair[1]);
      }
#pragma unroll
      for (int element = 0; element < MaxHeadSize; element += 16)
        multiply<Operand::b>(sums_, element / 8, rounded, &stage.values[n][0][element]);
    }
  }

  /// `out` has a row for each of the block's tokens.
  __device__ void store(MatrixView<T> out) const {
    for_each_row(out, [&](T* row, warp::SoftmaxSum softmax, auto for_each_pair) {
      const float share = fast_reciprocal(softmax.total);
      for_each_pair([&](int i, float2 sums) {
        *reinterpret_cast<std::uint32_t*>(row + i) = rounded_pair<T>(sums.x * share, sums.y * share);
      });
    });
  }

  /// The same as a part for each token. The view's columns are the head size.
  __device__ void store_parts(MatrixView<float> parts) const {
    for_each_row(parts, [&](float* part, warp::SoftmaxSum softmax, auto for_each_pair) {
      for_each_pair([&](int i, float2 sums) {
        store_attention(part, i, {softmax, sums.x});
        store_attention(part, i + 1, {softmax, sums.y});
      });
    });
  }

 private:
  /// Calls `visit` for each of this lane's rows of `out`, with a loop over its pairs of elements there.
  template <class Element, class Visit>
  __device__ void for_each_row(MatrixView<Element> out, Visit visit) const {
#pragma unroll
    for (int row = 0; row < 2 * Memory::tiles; ++row) {
      const warp::SoftmaxSum softmax = softmax_[row / 2].of_row(row % 2);
      const int token = warp::index() * Memory::warp_tokens + row * warp::quads + warp::quad();
      if (token >= out.rows) continue;
      visit(out.row(token), softmax, [&](auto store_pair) {
#pragma unroll
        for (int eight = 0; eight < MaxHeadSize / 8; ++eight) {
          const float* sums = sums_[row / 2][eight] + row % 2 * 2;
          if (8 * eight < out.columns)
            store_pair(8 * eight + 2 * warp::lane<warp::quad_size>(), {sums[0], sums[1]});
        }
      });
    }
  }

  /// Adds each tile of `a` times the square at `corner` to two `eight`s of the tile's `c`.
  template <Operand Kind, int Eights>
  __device__ static void multiply(float (&c)[Memory::tiles][Eights][4], int eight,
                                  const std::uint32_t (&a)[Memory::tiles][4], const T* corner) {
    std::uint32_t b[4];
    load_square<Kind>(b, corner, Memory::stride);
#pragma unroll
    for (int tile = 0; tile < Memory::tiles; ++tile) {
      warp::mma<T>(c[tile][eight], a[tile], {b[0], b[1]});
      warp::mma<T>(c[tile][eight + 1], a[tile], {b[2], b[3]});
    }
  }

  TileSoftmax softmax_[Memory::tiles];
  float sums_[Memory::tiles][MaxHeadSize / 8][4] = {};
};

/// Attends with `queries`, which are [1 to `Stage::tokens`, head_size], over a `share` of the steps. `scale`
/// is above 0, and the rest is as in `warp::flash_attention`. For a block of `Stage::warps`, which needs a
/// barrier before it uses `stage` again.
template <int MaxHeadSize, class T, int Tiles>
__device__ StagedRows<T, MaxHeadSize, Tiles> staged_attention(MatrixView<const T> queries,
                                                              const CachedHead<T>& head, Sight sight,
                                                              float scale,
                                                              Stage<T, MaxHeadSize, Tiles>& stage,
                                                              Share share) {
  using Memory = Stage<T, MaxHeadSize, Tiles>;
  const int head_size = queries.columns;
  const int last = sight.from_row(queries.rows - 1).position;
  const int first_token = warp::index() * Memory::warp_tokens;

  // Each warp brings one tile of a step, which lies in one page. One past the last position repeats that.
  const auto start_of_tile = [&](int first) { return ::min(first + warp::index() * warp::flash_tile, last); };
  const auto fill = [&](typename Memory::Tile(&tiles)[Memory::warps], const T* heads, int first) {
    Memory::fill(tiles[warp::index()], {heads, last + 1 - start_of_tile(first), head_size, head.stride()});
  };

  int first = sight.first_tile() + share.index * Memory::step;
  auto slot = head.at(start_of_tile(first));
#pragma unroll
  for (int tile = 0; tile < Memory::tiles; ++tile) {
    const int token = ::min(first_token + tile * warp::flash_tile, queries.rows - 1);
    Memory::fill(stage.queries[warp::index()][tile],
                 {queries.row(token), queries.rows - token, head_size, queries.stride});
  }
  fill(stage.keys, slot.key, first);

  // A warp that sees nothing of a step takes it all the same, since a branch would cost more than it saved.
  StagedRows<T, MaxHeadSize, Tiles> rows;
  while (first <= last) {
    const int next = first + share.count * Memory::step;
    await_copies();
    __syncthreads();  // the keys are here, and every warp is done with the values
    fill(stage.values, slot.value, first);
    slot = head.at(start_of_tile(next));
    typename StagedRows<T, MaxHeadSize, Tiles>::Scores scores = {};
    rows.score(scores, stage);

    await_copies();
    __syncthreads();  // and the other way round
    if (next <= last) fill(stage.keys, slot.key, next);
    rows.weigh(scores, sight.from_row(first_token), first, scale * log2_e);
    rows.add(scores, stage);
    first = next;
  }
  await_copies();  // a share may have had no step
  return rows;
}

}  // namespace microgpt::detail
