#pragma once

#include <algorithm>
#include <climits>
#include <cstddef>
#include <type_traits>

#include "microgpt_cuda/block/paged_attention.cuh"
#include "microgpt_cuda/ops/cache_checks.cuh"
#include "microgpt_cuda/warp/flash_attention.cuh"

namespace microgpt::ops {

/// Tokens that come in runs, each of consecutive positions of one sequence, as prompts do.
struct Runs {
  const int* starts = nullptr;  ///< [count + 1]: each run's first token, and then the number of tokens
  int count = 0;
  int longest = 0;
};

/// Causal attention: each token attends to its sequence's positions up to its own, which the cache must
/// already hold. Query head h reads the cache's head h / (query heads / its heads).
///
/// Without runs, no later slot is read. With them, a run's tokens go in tiles of 16, and each reads to the
/// end of its tile, so a value that is not finite spoils the tile's earlier tokens too.
/// No slot past the end of a run is read.
template <class T>
struct Attention {
  static constexpr int max_head_size = 256;

  MatrixView<T> out = {};
  MatrixView<const T> queries = {};  ///< [tokens, query heads x head_size], as `out` is
  PagedCache<T> cache = {};
  float scale = 1;                 ///< of the scores
  int context = 0;                 ///< above every position
  const int* positions = nullptr;  ///< [tokens]. Outside runs, a token at -1 gives zeros
  const int* sequences = nullptr;  ///< as in RopeAppend
  /// With runs, tensor cores take 16-bit heads of up to 128 elements that are multiples of 16 bytes,
  /// in pages of a multiple of 16 positions.
  Runs runs = {};
};

}  // namespace microgpt::ops

namespace microgpt::detail {

/// With few tokens, a block takes a span of this many positions. It is fixed, so that a token's sums do not
/// depend on what else is in the batch.
inline constexpr int attention_span = 256;
inline constexpr int attention_threads = 512;
inline constexpr int most_tokens_to_split = 16;

inline constexpr int flash_warps = 4;

template <class T>
__device__ CachedHead<T> cached_head(const ops::Attention<T>& op, int token, int head, int heads) {
  return {op.cache, sequence_of(op, token), head / (heads / op.cache.heads)};
}

/// `parts` is [tokens, heads, spans].
template <int Lanes, class T>
__global__ void __launch_bounds__(attention_threads)
    attend_kernel(const __grid_constant__ ops::Attention<T> op, int heads, int spans, float* parts) {
  const int head_size = op.cache.head_size;
  const int begin = static_cast<int>(blockIdx.x) % spans * attention_span;
  const int head = static_cast<int>(blockIdx.x) / spans % heads;
  const int token = static_cast<int>(blockIdx.x) / spans / heads;
  release_and_await();
  const int length = op.positions[token] + 1;
  if (spans > 1 && begin >= length) return;
  const int end = spans > 1 ? min(length, begin + attention_span) : length;
  block::attend<Lanes>(op.queries.row(token) + head * head_size, cached_head(op, token, head, heads), begin,
                       end, op.scale, shared_memory<float>(), [&](int i, warp::Attended attended) {
                         if (spans > 1)
                           return store_attention(
                               parts + std::size_t{blockIdx.x} * warp::attention_part_size(head_size), i,
                               attended);
                         op.out.row(token)[head * head_size + i] = from_float<T>(attended.value());
                       });
}

template <class T>
__global__ void merge_spans_kernel(ops::Attention<T> op, int heads, int spans, const float* parts) {
  const int head_size = op.cache.head_size;
  const int token = static_cast<int>(blockIdx.x) / heads;
  const int head = static_cast<int>(blockIdx.x) % heads;
  parts += std::size_t{blockIdx.x} * spans * warp::attention_part_size(head_size);
  release_and_await();
  if (block::thread() >= head_size) return;
  const int used = min(spans, pieces(op.positions[token] + 1, attention_span));
  op.out.row(token)[head * head_size + block::thread()] =
      from_float<T>(warp::merge_attention(parts, used, head_size, block::thread()).value());
}

/// Up to 16 tokens of one run, and one head.
template <class T>
struct FlashTile {
  MatrixView<T> out;  ///< with no rows where the run is too short to reach it
  MatrixView<const T> queries;
  int token;
  int head;

  /// Tile `index` of the block's `count`. Later tiles have more work, so they go first.
  __device__ static FlashTile of(const ops::Attention<T>& op, int heads, int index, int count) {
    const auto block = static_cast<int>(gridDim.x - 1 - blockIdx.x);
    const int run = block / heads % op.runs.count;
    const int token =
        op.runs.starts[run] + (block / heads / op.runs.count * count + index) * warp::flash_tile;
    const int tokens = min(warp::flash_tile, op.runs.starts[run + 1] - token);
    const int size = op.cache.head_size;
    return {{op.out.row(token) + block % heads * size, tokens, size, op.out.stride},
            {op.queries.row(token) + block % heads * size, tokens, size, op.queries.stride},
            token,
            block % heads};
  }
};

/// Each warp takes a tile.
template <int MaxHeadSize, class T>
__global__ void __launch_bounds__(flash_warps* warp::size, 1)
    flash_kernel(const __grid_constant__ ops::Attention<T> op, int heads) {
  release_and_await();
  const auto tile = FlashTile<T>::of(op, heads, warp::index(), flash_warps);
  if (tile.out.rows <= 0) return;
  warp::flash_attention<MaxHeadSize, T>(tile.out, tile.queries, cached_head(op, tile.token, tile.head, heads),
                                        op.positions[tile.token], op.scale);
}

/// As many as the registers allow, with their parts inside 48 KB of shared memory.
template <int MaxHeadSize>
inline constexpr int sharing_warps = MaxHeadSize <= 64 ? 8 : 4;

/// A block takes a tile, and its warps share the positions: for a few tokens after many.
template <int MaxHeadSize, class T>
__global__ void __launch_bounds__(sharing_warps<MaxHeadSize>* warp::size, 1)
    shared_flash_kernel(const __grid_constant__ ops::Attention<T> op, int heads) {
  constexpr int warps = sharing_warps<MaxHeadSize>;
  constexpr int part = warp::attention_part_size(MaxHeadSize);
  const MatrixView<float> parts{shared_memory<float>(), warp::flash_tile, warps * part};  // each token's
  release_and_await();
  const auto tile = FlashTile<T>::of(op, heads, 0, 1);
  if (tile.out.rows <= 0) return;
  flash_rows<MaxHeadSize>(tile.queries, cached_head(op, tile.token, tile.head, heads),
                          op.positions[tile.token], op.scale, {warp::index(), warps})
      .store_parts({parts.data + warp::index() * part, parts.rows, part, parts.stride});
  __syncthreads();
  for (int i = block::thread(); i < tile.out.rows * MaxHeadSize; i += warps * warp::size) {
    const auto attended =
        warp::merge_attention(parts.row(i / MaxHeadSize), Fixed<warps>{}, MaxHeadSize, i % MaxHeadSize);
    if (i % MaxHeadSize < tile.out.columns)
      tile.out.row(i / MaxHeadSize)[i % MaxHeadSize] = from_float<T>(attended.value());
  }
}

template <int MaxHeadSize, class T>
MICROGPT_LOCAL void launch_flash(const ops::Attention<T>& op, int heads, const ops::Context& context) {
  const int most_tiles = op.queries.rows / warp::flash_tile + op.runs.count;
  const int blocks = op.runs.count * heads;
  if (op.context <= attention_span || most_tiles > 2 * multiprocessors() / heads) {
    return launch_in(
        context, flash_kernel<MaxHeadSize, T>,
        {blocks * pieces(op.runs.longest, flash_warps * warp::flash_tile), flash_warps * warp::size}, op,
        heads);
  }
  constexpr int warps = sharing_warps<MaxHeadSize>;
  constexpr std::size_t shared =
      sizeof(float) * warp::flash_tile * warps * warp::attention_part_size(MaxHeadSize);
  launch_in(context, shared_flash_kernel<MaxHeadSize, T>,
            {blocks * pieces(op.runs.longest, warp::flash_tile), warps * warp::size, shared}, op, heads);
}

template <class T>
bool suits_flash(const ops::Attention<T>& op) {
  const PagedCache<T>& cache = op.cache;
  return sizeof(T) == 2 && op.runs.starts != nullptr && cache.head_size <= 128 &&
         cache.head_size % pack_size<T> == 0 && cache.page_size % warp::flash_tile == 0 &&
         is_packed<T>(op.out) && is_packed(op.queries) && is_packed<T>(cache.keys) &&
         is_packed<T>(cache.values);
}

template <class T>
int spans_of(const ops::Attention<T>& op) {
  return op.queries.rows > most_tokens_to_split || suits_flash(op) ? 1 : pieces(op.context, attention_span);
}

template <class T>
Require check_attention(const ops::Attention<T>& op) {
  const Require require{"attention"};
  check_cache(require, op.cache, op.queries);
  require.range("cache.head_size", op.cache.head_size, 1, op.max_head_size);
  const int heads = op.queries.columns / op.cache.head_size;
  require.that(heads > 0 && heads % op.cache.heads == 0, "queries has ", heads,
               " heads, which is no multiple of the cache's ", op.cache.heads);
  require.shape("out", op.out, op.queries.rows, op.queries.columns);
  require.range("context", op.context, 1, 1 << 30);
  require.range("the number of blocks", 1LL * op.queries.rows * heads * spans_of(op), 0, INT_MAX);
  if (op.queries.rows == 0) return require;
  require.range("the number of pages in cache.keys", op.cache.keys.rows, 1, INT_MAX);
  if (op.runs.starts == nullptr) return require;
  require.range("runs.count", op.runs.count, 1, op.queries.rows);
  require.range("runs.longest", op.runs.longest, pieces(op.queries.rows, op.runs.count), op.queries.rows);
  return require;
}

}  // namespace microgpt::detail

namespace microgpt::ops {

/// Zero, unless up to 16 tokens have a context of more than 256, which several blocks then share.
template <class T>
std::size_t workspace_bytes(const Attention<T>& op) {
  detail::check_attention(op);
  const int spans = detail::spans_of(op);
  const int heads = op.queries.columns / op.cache.head_size;
  return spans == 1 ? 0
                    : sizeof(float) * op.queries.rows * heads * spans *
                          warp::attention_part_size(op.cache.head_size);
}

template <class T>
MICROGPT_LOCAL void attention(const Attention<T>& op, const Context& context = {}) {
  using namespace detail;
  const Require require = check_attention(op);
  auto* parts = require.workspace<float>(context.workspace, workspace_bytes(op));
  const int tokens = op.queries.rows;
  if (tokens == 0) return;
  check_places(require, op.cache, tokens, op.positions, op.sequences);
  const int head_size = op.cache.head_size;
  const int heads = op.queries.columns / head_size;

  if constexpr (sizeof(T) == 2) {
    if (suits_flash(op))
      return head_size <= 64 ? launch_flash<64>(op, heads, context) : launch_flash<128>(op, heads, context);
  }
  const int spans = spans_of(op);
  // A short context leaves out the warps that would have no turn, which changes no sum.
  const int warps = std::min(attention_threads / warp::size, pieces(op.context, head_size <= 64 ? 8 : 2));
  const auto kernel = head_size <= 64    ? attend_kernel<8, T>
                      : head_size <= 128 ? attend_kernel<16, T>
                                         : attend_kernel<32, T>;
  const std::size_t scratch = sizeof(float) * warps * warp::attention_part_size(head_size);
  launch_in(context, kernel, {tokens * heads * spans, warps * warp::size, scratch}, op, heads, spans, parts);
  if (spans > 1)
    launch_in(context, merge_spans_kernel<T>, {tokens * heads, round_up(head_size, warp::size)}, op, heads,
              spans, parts);
}

}  // namespace microgpt::ops
