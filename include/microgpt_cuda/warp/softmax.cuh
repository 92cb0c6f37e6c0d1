#pragma once

#include "microgpt_cuda/core/intrinsics.hpp"
#include "microgpt_cuda/core/sampling.hpp"
#include "microgpt_cuda/warp/reduce.cuh"

namespace microgpt::warp {

/// Turns the `count` scores in `x` into probabilities, in place. The highest score must be finite; it is
/// subtracted first, so that no exponential overflows. A score of minus infinity gives 0.
/// Each group of `Lanes` lanes passes its own row, which may be empty.
template <int Lanes = size, class Size>
__device__ void softmax(float* x, Size count) {
  float highest = -detail::infinity;
  for_each<Lanes>(count, [&](int i) { highest = fmaxf(highest, x[i]); });
  highest = max<Lanes>(highest);

  const auto weight = [&](int i) { return detail::fast_exp2((x[i] - highest) * detail::log2_e); };
  float total = 0;
  for_each<Lanes>(count, [&](int i) { total += weight(i); });
  const float scale = detail::fast_reciprocal(sum<Lanes>(total));

  for_each<Lanes>(count, [&](int i) { x[i] = weight(i) * scale; });
  __syncwarp();
}

/// A softmax's denominator, gathered in one pass and in any number of parts. A logit's probability is its
/// `relative_probability` over `total`. Logits may be infinite, and a NaN among them makes `total` NaN.
struct SoftmaxSum {
  float highest = -detail::infinity;
  float total = 0;

  /// The same sum, measured from a logit that is no lower than `highest`. No collective.
  __device__ SoftmaxSum from(float higher, float temperature) const {
    return {higher, total * relative_probability(highest, higher, temperature)};
  }

  /// Takes in more logits. No collective.
  template <int N>
  __device__ void add(const float (&logits)[N], float temperature) {
    float higher = highest;
#pragma unroll
    for (const float logit : logits) higher = fmaxf(higher, logit);
    *this = from(higher, temperature);
#pragma unroll
    for (const float logit : logits) total += relative_probability(logit, highest, temperature);
  }
};

/// The lanes' parts together.
__device__ inline SoftmaxSum merge(SoftmaxSum part, float temperature) {
  part = part.from(max(part.highest), temperature);
  return {part.highest, sum(part.total)};
}

}  // namespace microgpt::warp
