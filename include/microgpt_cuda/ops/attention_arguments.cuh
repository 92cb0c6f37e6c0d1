// The arguments of `attention`, and what its two families of kernels share.
#pragma once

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

template <class T>
__device__ CachedHead<T> cached_head(const ops::Attention<T>& op, int token, int head, int heads) {
  return {op.cache, sequence_of(op, token), head / (heads / op.cache.heads)};
}

/// A block takes one head of one token, and `Lanes` lanes each element. `parts` is [tokens, heads, spans],
/// and part i is there if the token sees position i x `span`. `spans` is a size as in core/size.hpp.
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

}  // namespace microgpt::detail
