// The arguments of `attention`, and what its families of kernels share.
#pragma once

#include <algorithm>
#include <cstddef>

#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/ops/cache_checks.cuh"
#include "microgpt_cuda/warp/attention_parts.cuh"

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
/// Without runs, no later slot is read. With them, a run's tokens go in tiles of up to 128, and each reads to
/// the end of its tile, so a value that is not finite spoils the tile's earlier tokens too. No slot past the
/// end of a run is read.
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
  /// With runs, tensor cores take 16-bit heads that are multiples of 16 bytes, in pages of a multiple of 16
  /// positions.
  Runs runs = {};
  /// How many positions a token sees, its own included; 0 for all. No page is read that no token sees.
  int window = 0;
};

}  // namespace microgpt::ops

namespace microgpt::detail {

/// In a context of up to this, a warp is done sooner alone, or without a second kernel.
inline constexpr int short_context = 256;

/// The most positions that a token sees.
template <class T>
int most_seen(const ops::Attention<T>& op) {
  return op.window == 0 ? op.context : std::min(op.context, op.window);
}

template <class T>
__device__ CachedHead<T> cached_head(const ops::Attention<T>& op, int token, int head, int heads) {
  return {op.cache, sequence_of(op, token), head / (heads / op.cache.heads)};
}

/// A block takes one head of one token, and `Lanes` lanes each element. `parts` is [tokens, heads, spans],
/// and part i is there if the token is at position i x `span` or later. `spans` is a size as in
/// core/size.hpp.
template <int Lanes, class T, class Count>
__global__ void merge_spans_kernel(ops::Attention<T> op, int heads, Count spans, int span,
                                   const float* parts) {
  const int head_size = op.cache.head_size;
  const int token = static_cast<int>(blockIdx.x) / heads;
  const int head = static_cast<int>(blockIdx.x) % heads;
  const int i = block::thread() / Lanes;
  parts += std::size_t{blockIdx.x} * spans * warp::attention_part_size(head_size);
  release_and_await();
  const Count used{min(spans, pieces(op.positions[token] + 1, span))};
  const warp::Attended attended = warp::merge_attention<Lanes>(parts, used, head_size, min(i, head_size - 1));
  if (i < head_size && warp::lane<Lanes>() == 0)
    op.out.row(token)[head * head_size + i] = from_float<T>(attended.value());
}

/// The merge that follows a kernel on the tensor cores.
template <int MostSpans, class T>
MICROGPT_LOCAL void launch_merge(const ops::Attention<T>& op, int spans, int span, const float* parts,
                                 const ops::Context& context) {
  constexpr int lanes = 4;
  const int heads = op.queries.columns / op.cache.head_size;
  launch_in(context, merge_spans_kernel<lanes, T, AtMost<MostSpans>>,
            {op.queries.rows * heads, lanes * op.cache.head_size}, op, heads, AtMost<MostSpans>{spans}, span,
            parts);
}

}  // namespace microgpt::detail
