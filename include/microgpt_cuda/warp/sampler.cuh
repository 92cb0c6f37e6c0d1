#pragma once

#include "microgpt_cuda/core/sampling.hpp"
#include "microgpt_cuda/warp/filter.cuh"
#include "microgpt_cuda/warp/reduce.cuh"

namespace microgpt::warp {

/// Draws a token by the rule in core/sampling.hpp. Every lane gets it, or `no_token` where a logit is NaN
/// or all are minus infinity. A token whose logit is minus infinity is never drawn.
///
/// `logits` is a pointer or anything else with `[]`; a lane asks only for its own tokens, as in `for_each`.
/// Writes no memory.
template <class Logits, class Size>
__device__ int sample(Logits logits, Size vocabulary, const Sampling& sampling, Draw draw) {
  const auto best_of = [&](Filter kept) {
    Rank best{ordered(-detail::infinity), no_token};
#pragma unroll(unrolling<Size>)
    for (int first = 0; first < limit(vocabulary); first += size) {
      // With no branch here, the compiler can make the noise while the caller still waits for its logits.
      const int token = first + lane();
      const float logit = token < vocabulary ? logits[token] : -detail::infinity;
      const float score = logit + noise(sampling, draw, token);
      // NaN has the highest rank, and no token.
      const Rank rank{ordered(score), score > -detail::infinity ? token : no_token};
      best = kept.keeps(token, logit) && rank.key > best.key ? rank : best;
    }
    return argmax(best.key, best.token);
  };
  const int unfiltered = best_of(Filter{});
  return sampling.filters() ? best_of(filter(logits, vocabulary, sampling)) : unfiltered;
}

}  // namespace microgpt::warp
