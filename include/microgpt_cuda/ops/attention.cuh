#pragma once

#include <algorithm>
#include <climits>
#include <cstddef>

#include "microgpt_cuda/block/paged_attention.cuh"
#include "microgpt_cuda/ops/attention_arguments.cuh"
#include "microgpt_cuda/ops/flash.cuh"

namespace microgpt::detail {

/// With few tokens, a block takes a span of this many positions. It is fixed, so that a token's sums do not
/// depend on what else is in the batch.
inline constexpr int attention_span = 256;
inline constexpr int attention_threads = 512;
inline constexpr int most_tokens_to_split = 16;

/// `parts` is [tokens, heads, spans].
template <int Lanes, class T>
__global__ void __launch_bounds__(attention_threads)
    attend_kernel(const __grid_constant__ ops::Attention<T> op, int heads, int spans, float* parts) {
  const int head_size = op.cache.head_size;
  const int span = static_cast<int>(blockIdx.x) % spans;
  const int head = static_cast<int>(blockIdx.x) / spans % heads;
  const int token = static_cast<int>(blockIdx.x) / spans / heads;
  release_and_await();
  const int length = op.positions[token] + 1;
  const int begin = Sight{length - 1, op.window}.earliest() + span * attention_span;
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
bool suits_flash(const ops::Attention<T>& op) {
  // With no workspace to share them by, a large head's few tokens are done sooner with a block for each.
  const long long queries = 1LL * op.queries.rows * (op.queries.columns / op.cache.head_size);
  return op.runs.starts != nullptr && suits_tensor_cores(op) &&
         (op.cache.head_size <= 128 || queries > 2 * multiprocessors());
}

template <class T>
int spans_of(const ops::Attention<T>& op) {
  return op.queries.rows > most_tokens_to_split || suits_flash(op) ? 1
                                                                   : pieces(most_seen(op), attention_span);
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
  require.range("window", op.window, 0, INT_MAX);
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

/// Zero, unless up to 16 tokens may each see more than 256 positions, which several blocks then share.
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

  if (suits_flash(op)) return launch_flash(op, context, nullptr);
  const int spans = spans_of(op);
  // A short context leaves out the warps that would have no turn, which changes no sum.
  const int warps = std::min(attention_threads / warp::size, pieces(most_seen(op), head_size <= 64 ? 8 : 2));
  const auto kernel = head_size <= 64    ? attend_kernel<8, T>
                      : head_size <= 128 ? attend_kernel<16, T>
                                         : attend_kernel<32, T>;
  const std::size_t scratch = sizeof(float) * warps * warp::attention_part_size(head_size);
  launch_in(context, kernel, {tokens * heads * spans, warps * warp::size, scratch}, op, heads, spans, parts);
  if (spans > 1)
    launch_in(context, merge_spans_kernel<1, T, int>, {tokens * heads, round_up(head_size, warp::size)}, op,
              heads, spans, attention_span, parts);
}

}  // namespace microgpt::ops
