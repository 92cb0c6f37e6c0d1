#pragma once

#include "microgpt_cuda/core/intrinsics.hpp"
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

}  // namespace microgpt::warp
