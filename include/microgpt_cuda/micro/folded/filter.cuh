// Top-k, top-p and min-p, for a token in each lane. Finding all the tokens that they keep takes longer than
// the rest of a step. But the token with the best score is usually among them, which is quick to check, and
// then it wins whatever else they keep.
#pragma once

#include <climits>

#include "microgpt_cuda/warp/filter.cuh"

namespace microgpt::detail::folded {

/// A row of logits with one in each lane's register, for functions that ask a lane only for its own.
struct LaneLogit {
  float value;
  __device__ float operator[](int /*token*/) const { return value; }
};

/// For a warp: whether `sampling` keeps this lane's token. Not inlined, or each position would have a copy.
__device__ __noinline__ inline bool survives(float logit, int vocabulary, Sampling sampling) {
  const warp::Filter kept = apply_filters(LaneLogit{logit}, AtMost<warp::size>{vocabulary}, sampling);
  return kept.keeps(warp::lane(), logit);
}

/// The quick check. It may doubt a token that is kept, but never passes one that is not.
class WinnerCheck {
 public:
  __device__ WinnerCheck(const Sampling& sampling, int vocabulary)
      : inside_(warp::lane() < vocabulary),
        scale_(exponent_scale(sampling.temperature)),
        top_p_(sampling.top_p) {
    weighs_ = sampling.top_p < 1 && cutting_k(sampling, vocabulary) == 0 && !sampling.has_floor();
    // Of a mixture, it knows only that the likeliest token is kept.
    limit_ = weighs_ ? -margin : sampling.top_p < 1 || sampling.has_floor() ? 1 : sampling.top_k;
  }

  /// For a warp, in whose lanes `wins` says whether the token has the best score.
  __device__ __forceinline__ bool passes(float logit, bool wins) const {
    const int key = warp::ordered(logit);
    const int winners = warp::min(wins ? key : INT_MAX);
    const float highest = warp::max(logit);
    const bool may_be_ahead = key > winners || (key == winners && !wins);
    // Top-k keeps a token if fewer than k are ahead of it. Top-p does if those ahead weigh less than p times
    // what all do. Either is one sum of integers, which takes one instruction. A NaN weighs nothing.
    const float weight = fmaxf(fast_exp2((logit - highest) * scale_), 0);
    const auto share = static_cast<int>(weight * ((may_be_ahead ? unit : 0) - unit * top_p_));
    return warp::sum(!inside_ ? 0 : weighs_ ? share : may_be_ahead ? 1 : 0) < limit_;
  }

 private:
  static constexpr float unit = 1 << 20;  // the weight of the likeliest token
  static constexpr int margin = 64;       // for the rounding of 32 weights, here and in `survives`

  bool inside_;
  bool weighs_;
  int limit_;
  float scale_;
  float top_p_;
};

}  // namespace microgpt::detail::folded
