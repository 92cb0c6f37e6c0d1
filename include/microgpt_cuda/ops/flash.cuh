// Attention on the tensor cores. A tile is up to 16 queries that read the same keys: one head of consecutive
// tokens of a run, or else the heads of one token that share a KV head. Where tiles are too few to fill the
// GPU, several warps and then several blocks share each one's positions. Long runs, and heads too large for a
// warp's registers, go to staged_flash.cuh.
#pragma once

#include <algorithm>
#include <cstddef>

#include "microgpt_cuda/ops/staged_flash.cuh"
#include "microgpt_cuda/warp/flash_attention.cuh"

namespace microgpt::detail {

template <class T>
struct FlashTile {
  int token;  ///< the first query's
  int head;   ///< the same
  int rows;   ///< none where a run is too short to reach it
  bool of_heads;

  /// Tile `index` of a run's `count` in group `group`. Groups go by head, then run, then place in the run.
  __device__ static FlashTile of_run(const ops::Attention<T>& op, int heads, int group, int index,
                                     int count) {
    const int run = group / heads % op.runs.count;
    const int token =
        op.runs.starts[run] + (group / heads / op.runs.count * count + index) * warp::flash_tile;
    return {token, group % heads, min(warp::flash_tile, op.runs.starts[run + 1] - token), false};
  }

  __device__ static FlashTile of_token(const ops::Attention<T>& op, int heads, int index) {
    const int sharing = heads / op.cache.heads;
    const int tiles = pieces(sharing, warp::flash_tile);
    const int first = index % tiles * warp::flash_tile;
    index /= tiles;
    return {index / op.cache.heads, index % op.cache.heads * sharing + first,
            min(warp::flash_tile, sharing - first), true};
  }

  /// Its rows of the queries or of the output.
  template <class Element>
  __device__ MatrixView<Element> in(MatrixView<Element> all, int head_size) const {
    return {all.row(token) + head * head_size, rows, head_size, of_heads ? head_size : all.stride};
  }
};

inline constexpr int flash_warps = 4;

/// The blocks that a multiprocessor's registers hold.
MICROGPT_HOST_DEVICE constexpr int resident_flash_blocks(int head_size) { return head_size <= 64 ? 3 : 2; }

/// Each warp takes a tile of a run. Later tiles have more work, so they go first.
template <int MaxHeadSize, class T>
__global__ void __launch_bounds__(flash_warps* warp::size, resident_flash_blocks(MaxHeadSize))
    flash_kernel(const __grid_constant__ ops::Attention<T> op, int heads) {
  release_and_await();
  const auto tile = FlashTile<T>::of_run(op, heads, static_cast<int>(gridDim.x - 1 - blockIdx.x),
                                         warp::index(), flash_warps);
  if (tile.rows <= 0) return;
  const int size = op.cache.head_size;
  warp::flash_attention<MaxHeadSize, T>(tile.in(op.out, size), tile.in(op.queries, size),
                                        cached_head(op, tile.token, tile.head, heads),
                                        op.positions[tile.token], op.scale, op.window);
}

/// `spans` blocks take a tile, and all their warps take its positions in turn. With several, they leave
/// `parts` for merge_spans_kernel.
template <int MaxHeadSize, class T>
__global__ void __launch_bounds__(flash_warps* warp::size, resident_flash_blocks(MaxHeadSize))
    shared_flash_kernel(const __grid_constant__ ops::Attention<T> op, int heads, int spans, float* parts) {
  constexpr int part_size = warp::attention_part_size(MaxHeadSize);
  const MatrixView<float> warps_parts{shared_memory<float>(), warp::flash_tile, block::warps() * part_size};
  const int size = op.cache.head_size;
  const int index = static_cast<int>(blockIdx.x) / spans;
  const int span = static_cast<int>(blockIdx.x) % spans;
  release_and_await();
  const auto tile = op.runs.starts == nullptr ? FlashTile<T>::of_token(op, heads, index)
                                              : FlashTile<T>::of_run(op, heads, index, 0, 1);
  if (tile.rows <= 0) return;
  const int position = op.positions[tile.token];
  if (position >= 0) {
    flash_rows<MaxHeadSize>(tile.in(op.queries, size), cached_head(op, tile.token, tile.head, heads),
                            {position, op.window, tile.of_heads ? 0 : 1}, op.scale,
                            {span * block::warps() + warp::index(), spans * block::warps()})
        .store_parts(
            {warps_parts.data + warp::index() * part_size, tile.rows, part_size, warps_parts.stride});
  }
  __syncthreads();
  const AtMost<flash_warps> count{position >= 0 ? block::warps() : 0};
  for (int place = block::thread(); place < tile.rows * MaxHeadSize; place += block::threads()) {
    const int row = place / MaxHeadSize;
    const int i = place % MaxHeadSize;
    const warp::Attended attended = warp::merge_attention(warps_parts.row(row), count, MaxHeadSize, i);
    if (i >= size) continue;
    const std::size_t query = tile.token * heads + tile.head + row * (tile.of_heads ? 1 : heads);
    if (spans > 1)
      store_attention(parts + (query * spans + span) * warp::attention_part_size(size), i, attended);
    if (spans == 1) tile.in(op.out, size).row(row)[i] = from_float<T>(attended.value());
  }
}

template <class T>
bool suits_tensor_cores(const ops::Attention<T>& op) {
  const PagedCache<T>& cache = op.cache;
  if constexpr (sizeof(T) == 2) {
    // Few tokens of a large head are done sooner with a block for each.
    const bool has_kernel = cache.head_size <= 128 || (op.queries.rows > warp::flash_tile &&
                                                       StagedPlan<256, T>(op, nullptr).is_possible());
    return has_kernel && cache.head_size % pack_size<T> == 0 && cache.page_size % warp::flash_tile == 0 &&
           is_packed<T>(op.out) && is_packed(op.queries) && is_packed<T>(cache.keys) &&
           is_packed<T>(cache.values);
  }
  return false;
}

/// What `launch_flash` needs in order to let blocks share their tokens. The staged kernel's have the most.
inline std::size_t flash_workspace_bytes(int head_size) {
  return head_size <= 64    ? StagedPlan<64, Half>::workspace_bytes()
         : head_size <= 128 ? StagedPlan<128, Half>::workspace_bytes()
                            : StagedPlan<256, Half>::workspace_bytes();
}

template <int MaxHeadSize, class T>
MICROGPT_LOCAL void launch_flash_for(const ops::Attention<T>& op, const ops::Context& context, float* parts) {
  if (const StagedPlan<MaxHeadSize, T> staged(op, parts); staged.is_worthwhile()) {
    if constexpr (MaxHeadSize == 64) {  // twice the blocks, each with half the tokens
      if (staged.leaves_multiprocessors_idle()) return StagedPlan<64, T, 1>(op, parts).launch(context);
    }
    return staged.launch(context);
  }
  constexpr int step = FlashRows<T, MaxHeadSize>::tiles * warp::flash_tile;
  constexpr int most_spans = StagedPlan<MaxHeadSize, T>::most_spans;
  const int tokens = op.queries.rows;
  const int heads = op.queries.columns / op.cache.head_size;
  const bool has_runs = op.runs.starts != nullptr;
  const int tiles = has_runs ? (tokens / warp::flash_tile + op.runs.count) * heads  // at most
                             : tokens * op.cache.heads * pieces(heads / op.cache.heads, warp::flash_tile);
  const int spare_warps = resident_flash_blocks(MaxHeadSize) * flash_warps * multiprocessors() / tiles;
  if (has_runs && (most_seen(op) <= short_context || spare_warps < flash_warps)) {
    const int blocks = op.runs.count * heads * pieces(op.runs.longest, flash_warps * warp::flash_tile);
    return launch_in(context, flash_kernel<MaxHeadSize, T>, {blocks, flash_warps * warp::size}, op, heads);
  }

  const int warps = std::clamp(spare_warps, 1, flash_warps);
  const int worthwhile = parts == nullptr || most_seen(op) <= short_context
                             ? 1
                             : std::min(most_seen(op) / (warps * step), most_spans);
  const int spans = std::clamp(spare_warps / warps, 1, worthwhile);
  const int blocks = has_runs ? op.runs.count * heads * pieces(op.runs.longest, warp::flash_tile) : tiles;
  const std::size_t shared =
      sizeof(float) * warp::flash_tile * warps * warp::attention_part_size(MaxHeadSize);
  launch_in(context, shared_flash_kernel<MaxHeadSize, T>, {blocks * spans, warps * warp::size, shared}, op,
            heads, spans, parts);
  if (spans > 1) launch_merge<most_spans>(op, spans, warps * step, parts, context);
}

/// For an `op` that `suits_tensor_cores`. `parts` has `flash_workspace_bytes`, or is null.
template <class T>
MICROGPT_LOCAL void launch_flash(const ops::Attention<T>& op, const ops::Context& context, float* parts) {
  if constexpr (sizeof(T) == 2) {
    if (op.cache.head_size > 128) return StagedPlan<256, T>(op, parts).launch(context);
    op.cache.head_size <= 64 ? launch_flash_for<64>(op, context, parts)
                             : launch_flash_for<128>(op, context, parts);
  }
}

}  // namespace microgpt::detail
