// The k best tokens of a row of logits and its softmax's denominator, in one pass. Several blocks can share a
// row: each summarises its share, and then one merges the summaries. A block has at least k threads.
//
// `Logits` is a pointer to elements, or anything else whose `[]` gives one.
#pragma once

#include "microgpt_cuda/block/reduce.cuh"
#include "microgpt_cuda/block/short_lists.cuh"
#include "microgpt_cuda/block/top_k.cuh"
#include "microgpt_cuda/core/elements.hpp"
#include "microgpt_cuda/warp/softmax.cuh"

namespace microgpt::detail {

/// A thread has this many loads in flight. Each takes one logit, and so needs no alignment.
inline constexpr int logits_per_thread = 16;

/// The first token of a share, or with `index` = `count` the end of the row.
__device__ inline int share_start(int vocabulary, Share share) {
  return min(vocabulary, share.index * round_up(pieces(vocabulary, share.count), 4));
}

}  // namespace microgpt::detail

namespace microgpt::block {

/// What is kept of a row, or of a share of one.
struct RowSummary {
  warp::SoftmaxSum softmax;
  warp::Rank best[max_top_k];  ///< the first k, in order
};

struct SummaryScratch {
  union {
    detail::TopK::Scratch top_k;
    detail::ShortLists short_lists;
  };
  ReduceScratch reduce;
};

/// The most shares that are worth making of a row: with so many, each loads its logits all at once.
MICROGPT_HOST_DEVICE constexpr int max_shares(int vocabulary, int threads) {
  return pieces(vocabulary, threads * detail::logits_per_thread);
}

/// The threads' parts together.
__device__ inline warp::SoftmaxSum merge(warp::SoftmaxSum part, float temperature, ReduceScratch& scratch) {
  return reduce(part, {}, scratch, [&](warp::SoftmaxSum sum) { return warp::merge(sum, temperature); });
}

/// Writes the summary of a `share` of a row to `out`, in shared or global memory, and ends with a barrier.
/// k is from 1 to `vocabulary`, and there are no more than `max_shares` shares. `threads` is the block's, as
/// a size of core/size.hpp: a fixed one makes the loads' offsets constants.
template <class Logits, class Threads>
__device__ void softmax_top_k(RowSummary& out, Logits logits, int vocabulary, int k, Threads threads,
                              SummaryScratch& scratch, Share share = {}) {
  const int begin = detail::share_start(vocabulary, share);
  const int end = detail::share_start(vocabulary, {share.index + 1, share.count});
  // Masked tokens all tie, but only the first k can be wanted.
  detail::TopK top(k, scratch.top_k, {warp::ordered(-detail::infinity), begin + k - 1});
  warp::SoftmaxSum softmax;
  for (int first = begin; first < end; first += threads * detail::logits_per_thread) {
    const auto token = [&](int i) { return first + thread() + i * threads; };
    float mine[detail::logits_per_thread];
#pragma unroll
    for (int i = 0; i < detail::logits_per_thread; ++i)
      mine[i] = token(i) < end ? to_float(logits[token(i)]) : -detail::infinity;
    softmax.add(mine, 1);
    top.offer(mine, token);
  }
  softmax = merge(softmax, 1, scratch.reduce);
  if (thread() == 0) out.softmax = softmax;
  top.finish(out.best);
}

/// Makes a row's summary from those of its `count` shares, which is no more than the threads.
__device__ inline void merge(RowSummary& out, const RowSummary* parts, int count, int k,
                             SummaryScratch& scratch) {
  if (detail::ShortLists::take(count, k)) {
    const bool has_part = warp::index() == warps() - 1 && warp::lane() < count;  // the least busy warp
    const warp::SoftmaxSum own = has_part ? parts[warp::lane()].softmax : warp::SoftmaxSum{};
    scratch.short_lists.fill([&](int share) { return parts[share].best; }, count, k);
    if (warp::index() == warps() - 1) {
      const warp::SoftmaxSum whole = warp::merge(own, 1);
      if (warp::lane() == 0) out.softmax = whole;
    }
    return scratch.short_lists.merge(out.best, count, k);
  }

  constexpr int at_once = 4;
  const warp::SoftmaxSum part = thread() < count ? parts[thread()].softmax : warp::SoftmaxSum{};
  detail::TopK top(k, scratch.top_k);
  // Place by place and dealt round the warps, so that each gets some of the best and the bar starts high.
  const int dealt = warp::lane() * warps() + warp::index();
  for (int first = 0; first < count * k; first += at_once * threads()) {
    float logits[at_once];
    int tokens[at_once];
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      const int entry = first + i * threads() + dealt;
      const warp::Rank rank = entry < count * k
                                  ? parts[entry % count].best[entry / count]
                                  : warp::Rank{warp::ordered(-detail::infinity), INT_MAX - entry};
      logits[i] = rank.logit();
      tokens[i] = rank.token;
    }
    top.offer(logits, [&](int i) { return detail::TopK::pick(tokens, i); });
  }
  const warp::SoftmaxSum softmax = merge(part, 1, scratch.reduce);
  if (thread() == 0) out.softmax = softmax;
  top.finish(out.best);
}

}  // namespace microgpt::block
