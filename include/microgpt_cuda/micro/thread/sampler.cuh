// The sampling rule of core/sampling.hpp, for a thread that holds a whole row of logits.
#pragma once

#include <cuda_runtime.h>

#include "microgpt_cuda/core/sampling.hpp"

namespace microgpt::detail::threaded {

/// The best of the scores that it is shown, in the order of their tokens.
class Best {
 public:
  __device__ void offer(int token, float logit, float temperature, const NoiseBits& bits) {
    const float score = fmaf(temperature, gumbel(bits.of(token)), logit);
    token_ = score > score_ ? token : token_;
    score_ = max_or_nan(score_, score);
  }

  __device__ int token() const { return score_ != score_ ? no_token : token_; }

 private:
  float score_ = -infinity;  // NaN once any was
  int token_ = no_token;
};

/// Masks each token for which those ahead of it already weigh `target`. The first always stays.
template <int Limit>
__device__ __forceinline__ void mask_beyond(float* logits, const float* weights, int vocabulary,
                                            float target) {
  float before[Limit];
#pragma unroll
  for (int token = 0; token < Limit; ++token) before[token] = logits[token];
#pragma unroll 1
  for (int token = 0; token < vocabulary; ++token) {
    const float logit = logits[token];
    float ahead = 0;
#pragma unroll
    for (int other = 0; other < Limit; ++other) {
      ahead += before[other] > logit || (before[other] == logit && other < token) ? weights[other] : 0;
    }
    if (ahead > 0 && ahead >= target) logits[token] = -infinity;
  }
}

/// Masks what top-k, top-p and min-p drop. `logits` has `Limit` elements, minus infinity past the vocabulary.
template <int Limit>
__device__ __noinline__ void filter(float* logits, int vocabulary, Sampling sampling) {
  float weights[Limit];
  float highest = -infinity;
#pragma unroll
  for (int token = 0; token < Limit; ++token) {
    weights[token] = 1;
    highest = fmaxf(highest, logits[token]);
  }
  if (sampling.top_k > 0) mask_beyond<Limit>(logits, weights, vocabulary, static_cast<float>(sampling.top_k));
  if (sampling.top_p < 1) {
    float total = 0;
#pragma unroll
    for (int token = 0; token < Limit; ++token) {
      total += weights[token] = relative_probability(logits[token], highest, sampling.temperature);
    }
    mask_beyond<Limit>(logits, weights, vocabulary, sampling.top_p * total);
  }
  const float floor = logit_floor(sampling, highest);
  for (int token = 0; token < vocabulary && sampling.has_floor(); ++token) {
    if (logits[token] < floor) logits[token] = -infinity;
  }
}

}  // namespace microgpt::detail::threaded
