#pragma once

#include "microgpt_cuda/core/intrinsics.hpp"
#include "microgpt_cuda/warp/matmul.cuh"

namespace microgpt::warp {

/// `out` = `x` scaled to unit root mean square. `out` may be `x`.
/// The squares are summed in registers and by shuffles, so it needs no scratch.
template <class Size>
__device__ void rmsnorm(float* out, const float* x, Size width, float epsilon) {
  // A lane sums 16 squares in about the time of one shuffle, so a short row is not worth sharing out.
  constexpr int lanes = lanes_for(pieces(static_limit<Size>, 16));
  const float scale =
      detail::fast_rsqrt(__fdividef(dot<lanes>(x, x, width), static_cast<float>(width)) + epsilon);
  __syncwarp();  // every lane has read x
  for_each(width, [&](int i) { out[i] = x[i] * scale; });
  __syncwarp();
}

}  // namespace microgpt::warp
