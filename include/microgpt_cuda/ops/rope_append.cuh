#pragma once

#include <climits>

#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/ops/cache_checks.cuh"
#include "microgpt_cuda/warp/rope.cuh"

namespace microgpt::ops {

/// RMSNorm of each head of the queries and keys, before they are rotated. The default is none.
template <class T>
struct HeadNorms {
  const T* query_gain = nullptr;  ///< [head_size]
  const T* key_gain = nullptr;    ///< the same. Both are null or neither is
  float epsilon = 1e-6F;
};

/// Rotates each token's queries and keys, and writes its keys and values to its own slot of the cache and to
/// no other. A token that the table gives no page, such as padding at position -1, leaves the cache as it is.
template <class T>
struct RopeAppend {
  MatrixView<T> rotated_queries = {};  ///< out; it may be `queries`
  MatrixView<const T> queries = {};    ///< [tokens, query heads x head_size]
  MatrixView<const T> keys = {};       ///< [tokens, the cache's heads x head_size]
  MatrixView<const T> values = {};     ///< the same
  PagedCache<T> cache = {};
  Rope rope = {};
  const int* positions = nullptr;  ///< [tokens]
  /// [tokens]: each one's row of the table. It may be null where the table has one row, or one a token.
  const int* sequences = nullptr;
  HeadNorms<T> norms = {};
};

}  // namespace microgpt::ops

namespace microgpt::detail {

/// One for each piece of a head. With norms they are rounded up to a group of lanes.
template <class T>
MICROGPT_HOST_DEVICE int threads_per_head(const ops::RopeAppend<T>& op, bool normed) {
  const int count = warp::HeadPiece<T>::count(op.rope, op.cache.head_size);
  return normed ? warp::lanes_for(count) : count;
}

/// A thread takes one piece of one head. A token's heads are its queries, then its keys, then its values.
template <bool Normed, class T>
__global__ void rope_append_kernel(ops::RopeAppend<T> op, int query_heads, int blocks_per_token) {
  const int head_size = op.cache.head_size;
  const int token = static_cast<int>(blockIdx.x) / blocks_per_token;
  const int place = static_cast<int>(blockIdx.x) % blocks_per_token * block::threads() + block::thread();
  // Not a parameter, so that `op.rope` and the head's size are fetched before the wait and not after it.
  const int count = threads_per_head(op, Normed);
  const int all_heads = query_heads + 2 * op.cache.heads;
  const int any_head = min(place / count, all_heads - 1);
  const bool is_query = any_head < query_heads;
  const bool is_value = any_head >= query_heads + op.cache.heads;
  const int head = any_head - (is_query ? 0 : query_heads) - (is_value ? op.cache.heads : 0);
  const T* heads = is_query ? op.queries.row(token) : is_value ? op.values.row(token) : op.keys.row(token);
  const bool is_spare = place >= all_heads * count;
  const bool stays = is_query && op.rope.pairs == 0 && op.rotated_queries.row(token) == heads;
  release_and_await();
  if ((is_spare || stays) && !Normed) return;  // the norm's shuffles need every lane

  const int position = op.positions[token];
  const int sequence = sequence_of(op, token);
  warp::HeadPiece<T> piece(heads + head * head_size, head_size, op.rope, place % count);
  const int page = is_query ? -1 : op.cache.page(sequence, position);
  if constexpr (Normed) {
    const warp::HeadPiece<T> gain(is_query ? op.norms.query_gain : op.norms.key_gain, head_size, op.rope,
                                  place % count);
    float squares = piece.sum_of_squares();
    for (int distance = count / 2; distance > 0; distance /= 2)
      squares += __shfl_xor_sync(warp::all_lanes, squares, distance);
    if (!is_value) piece.multiply(rsqrtf(squares / static_cast<float>(head_size) + op.norms.epsilon), gain);
  }
  if (is_spare) return;
  if (!is_value) piece.rotate(op.rope, position);
  if (is_query) {
    piece.store(op.rotated_queries.row(token) + head * head_size);
  } else if (page >= 0) {
    piece.store((is_value ? op.cache.values.row(page) : op.cache.keys.row(page)) +
                op.cache.offset(position, head));
  }
}

}  // namespace microgpt::detail

namespace microgpt::ops {

template <class T>
MICROGPT_LOCAL void rope_append(const RopeAppend<T>& op, const Context& context = {}) {
  constexpr int max_width = 1 << 24;
  const detail::Require require{"rope_append"};
  const int tokens = op.queries.rows;
  const int head_size = op.cache.head_size;
  detail::check_cache(require, op.cache, op.queries);
  require.shape("rotated_queries", op.rotated_queries, tokens, op.queries.columns);
  require.shape("keys", op.keys, tokens, op.cache.heads * head_size);
  require.shape("values", op.values, tokens, op.keys.columns);
  require.range("the width of queries, keys and values together", op.queries.columns + 2LL * op.keys.columns,
                1, max_width);
  require.range("rope.pairs", op.rope.pairs, 0, head_size / 2);
  if (op.rope.pairs > 0) require.pointer("rope.frequencies", op.rope.frequencies);
  const bool normed = op.norms.query_gain != nullptr || op.norms.key_gain != nullptr;
  if (normed) {
    require.pointer("norms.query_gain", op.norms.query_gain);
    require.pointer("norms.key_gain", op.norms.key_gain);
    require.that(warp::HeadPiece<T>::count(op.rope, head_size) <= warp::size, "cache.head_size is ",
                 head_size, ", too large for norms");
  }
  if (tokens == 0) return;
  detail::check_places(require, op.cache, tokens, op.positions, op.sequences);

  constexpr int threads = 128;
  const int query_heads = op.queries.columns / head_size;
  const int blocks =
      pieces((query_heads + 2 * op.cache.heads) * detail::threads_per_head(op, normed), threads);
  require.range("the number of tokens", tokens, 0, INT_MAX / blocks);
  detail::launch_in(context,
                    normed ? detail::rope_append_kernel<true, T> : detail::rope_append_kernel<false, T>,
                    {tokens * blocks, threads}, op, query_heads, blocks);
}

}  // namespace microgpt::ops
