// The sampling rule of core/sampling.hpp, for a large vocabulary. As in softmax_top_k.cuh, each of any number
// of blocks `survey`s its share of the row, and then one `decide`s. A block has at least `max_top_k` threads.
//
// Top-p needs no sorting. A token stays if the tokens ahead of it weigh less than p, so the best score is
// tried first, and where it fails, only the tokens ahead of it are left to try.
// That takes about 1 - ln(p) rounds.
#pragma once

#include "microgpt_cuda/block/softmax_top_k.cuh"
#include "microgpt_cuda/core/sampling.hpp"
#include "microgpt_cuda/warp/filter.cuh"

namespace microgpt::block {

struct SamplerScratch {
  SummaryScratch summary;
  RowSummary row;
};

}  // namespace microgpt::block

namespace microgpt::detail {

// Two sets of tokens to draw from. `for_each(visit)` calls `visit(first, logits)` for this thread's runs of
// neighbouring tokens, none of which crosses a multiple of four.

template <class Logits>
struct WholeRow {
  Logits logits;
  int vocabulary;
  Share share;

  template <class Visit>
  __device__ void for_each(Visit visit) const {
    constexpr int run = 4;  // the tokens that share a call of Philox
    constexpr int runs = logits_per_thread / run;
    const int stride = block::threads() * run;
    const int end = share_start(vocabulary, {share.index + 1, share.count});
    for (int first = share_start(vocabulary, share) + block::thread() * run; first < end;
         first += runs * stride) {
      float mine[runs][run];
#pragma unroll
      for (int i = 0; i < runs * run; ++i) {
        const int token = first + i / run * stride + i % run;
        mine[i / run][i % run] = token < end ? to_float(logits[token]) : -infinity;
      }
#pragma unroll
      for (int i = 0; i < runs; ++i) {
        if (first + i * stride < end) visit(first + i * stride, mine[i]);
      }
    }
  }
};

struct ListedTokens {
  const warp::Rank* list;
  int count;

  template <class Visit>
  __device__ void for_each(Visit visit) const {
    if (block::thread() >= count) return;
    const float logit[] = {list[block::thread()].logit()};
    visit(list[block::thread()].token, logit);
  }
};

/// One draw, and the steps that make it.
struct BlockDraw {
  const Sampling& sampling;
  Draw draw;
  block::ReduceScratch& scratch;

  /// Raises `best` to the highest score of a run's tokens that `kept` keeps.
  /// It makes no noise where there are none.
  template <int N>
  __device__ void score(warp::Rank& best, int first, const float (&logits)[N], warp::Filter kept) const {
    bool any = false;
#pragma unroll
    for (int i = 0; i < N; ++i) any = any || kept.keeps(first + i, logits[i]);
    if (!any) return;
    float noises[N] = {};
    if (sampling.temperature > 0) {
      const NoiseBits bits(sampling.seed, draw, first / 4);
#pragma unroll
      for (int i = 0; i < N; ++i) noises[i] = gumbel(bits.of(N == 4 ? i : first + i));
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const warp::Rank rank{warp::ordered(logits[i] + sampling.temperature * noises[i]), first + i};
      if (kept.keeps(first + i, logits[i]) && rank.key > best.key) best = rank;
    }
  }

  template <class Tokens>
  __device__ int best_of(const Tokens& tokens, warp::Filter kept) const {
    warp::Rank best;
    tokens.for_each([&](int start, const auto& logits) { score(best, start, logits, kept); });
    return block::first(best, scratch).token;
  }

  /// The sum of the kept tokens' `relative_probability`.
  template <class Tokens>
  __device__ float weight_of(const Tokens& tokens, warp::Filter kept, float highest) const {
    float total = 0;
    tokens.for_each([&](int token, const auto& logits) {
#pragma unroll
      for (const float logit : logits) {
        total += kept.keeps(token++, logit) ? relative_probability(logit, highest, sampling.temperature) : 0;
      }
    });
    return block::sum(total, scratch);
  }

  /// Draws from the tokens that top-k has `kept`. Where a survey knows them already, `token` is the one with
  /// the best score and `softmax` their sum. Else they are `no_token` and a total of 0.
  template <class Tokens, class Logits>
  __device__ int among(const Tokens& tokens, Logits logits, warp::Filter kept, int token,
                       warp::SoftmaxSum softmax) const {
    const float floor = logit_floor(sampling, softmax.highest);
    if (sampling.has_floor() && token != no_token && to_float(logits[token]) < floor) token = no_token;
    // One call of each pass, since each is a good part of a kernel's code.
    while (true) {
      if (token == no_token) token = best_of(tokens, kept.at_least(floor));
      if (sampling.top_p >= 1) return token;
      const warp::Rank rank{warp::ordered(to_float(logits[token])), token};
      const warp::Filter ahead{warp::Rank::unpack(rank.packed() + 1)};
      const float weight = weight_of(tokens, softmax.total == 0 ? kept : ahead, softmax.highest);
      if (softmax.total == 0) {
        softmax.total = weight;
      } else if (weight == 0 || weight < sampling.top_p * softmax.total) {
        return token;
      } else {
        kept = ahead;
        token = no_token;
      }
    }
  }
};

MICROGPT_HOST_DEVICE inline bool fits_a_list(int k) { return k > 0 && k <= block::max_top_k; }

}  // namespace microgpt::detail

namespace microgpt::block {

/// Writes what `decide` needs of a `share` of a row to `out`, in shared or global memory, and ends with a
/// barrier. There are no more shares than `max_shares`.
template <class Logits>
__device__ void survey(RowSummary& out, Logits logits, int vocabulary, const Sampling& sampling, Draw draw,
                       SamplerScratch& scratch, Share share = {}) {
  const int k = detail::cutting_k(sampling, vocabulary);
  if (detail::fits_a_list(k))
    return softmax_top_k(out, logits, vocabulary, k, threads(), scratch.summary, share);

  const detail::BlockDraw steps{sampling, draw, scratch.summary.reduce};
  warp::Rank best;
  warp::SoftmaxSum softmax;
  detail::WholeRow<Logits>{logits, vocabulary, share}.for_each([&](int start, const auto& run) {
    steps.score(best, start, run, {});
    if (sampling.filters()) softmax.add(run, sampling.temperature);
  });
  best = first(best, steps.scratch);
  if (sampling.filters()) softmax = merge(softmax, sampling.temperature, steps.scratch);
  if (thread() == 0) {
    out.softmax = softmax;
    out.best[0] = best;  // by score
  }
  __syncthreads();
}

/// Draws a token from a row and the `surveys` of its `count` shares, which is no more than the threads.
/// Every thread gets it, or `no_token` where a logit is NaN or all are minus infinity.
template <class Logits>
__device__ int decide(const RowSummary* surveys, int count, Logits logits, int vocabulary,
                      const Sampling& sampling, Draw draw, SamplerScratch& scratch) {
  const detail::BlockDraw steps{sampling, draw, scratch.summary.reduce};
  const int k = detail::cutting_k(sampling, vocabulary);
  if (detail::fits_a_list(k)) {
    if (count > 1) merge(scratch.row, surveys, count, k, scratch.summary);
    const warp::Rank* list = count > 1 ? scratch.row.best : surveys->best;
    const warp::Rank top = list[0];
    __syncthreads();  // in case this returns at once
    return top.can_be_drawn()
               ? steps.among(detail::ListedTokens{list, k}, logits, {}, no_token, {top.logit(), 0})
               : no_token;
  }

  const warp::SoftmaxSum part = thread() < count ? surveys[thread()].softmax : warp::SoftmaxSum{};
  const warp::Rank best = first(thread() < count ? surveys[thread()].best[0] : warp::Rank{}, steps.scratch);
  if (!best.can_be_drawn()) return no_token;
  if (!sampling.filters() || (k == 0 && sampling.top_p >= 1 && !sampling.has_floor())) return best.token;
  const warp::SoftmaxSum softmax = merge(part, sampling.temperature, steps.scratch);
  const detail::WholeRow<Logits> row{logits, vocabulary, {}};

  const auto ranks = [&](auto visit) {
    row.for_each([&](int token, const auto& run) {
#pragma unroll
      for (const float logit : run) visit(warp::Rank{warp::ordered(logit), token++});
    });
  };
  const warp::Filter kept{k == 0 ? warp::Rank{} : detail::select(ranks, k, scratch.summary.top_k.select)};
  return steps.among(row, logits, kept, k == 0 ? best.token : no_token,
                     {softmax.highest, k == 0 ? softmax.total : 0});
}

/// Both steps in one block.
template <class Logits>
__device__ int sample(Logits logits, int vocabulary, const Sampling& sampling, Draw draw,
                      SamplerScratch& scratch) {
  survey(scratch.row, logits, vocabulary, sampling, draw, scratch);
  return decide(&scratch.row, 1, logits, vocabulary, sampling, draw, scratch);
}

}  // namespace microgpt::block
