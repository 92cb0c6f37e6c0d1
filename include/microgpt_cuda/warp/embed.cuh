#pragma once

#include "microgpt_cuda/warp/lanes.cuh"

namespace microgpt::warp {

/// `out` = a token's embedding + a position's embedding, each of `width` elements. `out` may be either.
template <class Size>
__device__ void embed(float* out, const float* token_row, const float* position_row, Size width) {
  for_each(width, [&](int i) { out[i] = token_row[i] + position_row[i]; });
  __syncwarp();
}

}  // namespace microgpt::warp
