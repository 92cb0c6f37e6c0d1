// What every function in warp/ assumes unless it says otherwise:
//  - All 32 lanes of a warp call it together, with the same arguments. Blocks are one-dimensional.
//  - Its pointers may be to shared or global memory, and need only their element's alignment.
//  - Its inputs are visible to the whole warp. One that writes memory ends with __syncwarp(), so its
//    outputs are too, and calls can follow one another with no barrier between them.
//  - It owns no shared memory and has no block barrier, so each warp of a block can do its own work.
#pragma once

#include <cuda_runtime.h>

#include "microgpt_cuda/core/size.hpp"

namespace microgpt::warp {

inline constexpr int size = 32;
inline constexpr unsigned all_lanes = 0xffffffffU;

/// This thread's place in its group of `Lanes` neighbouring lanes.
template <int Lanes = size>
__device__ int lane() {
  static_assert(Lanes > 0 && size % Lanes == 0, "a group is 1, 2, 4, 8, 16 or 32 lanes");
  return static_cast<int>(threadIdx.x % Lanes);
}

/// This warp's place in its block.
__device__ inline int index() { return static_cast<int>(threadIdx.x / size); }

/// The smallest group with a lane for each of `count` elements, or else the whole warp.
/// Each halving of a group saves its reductions a shuffle.
MICROGPT_HOST_DEVICE constexpr int lanes_for(int count) {
  int lanes = size;
  while (count > 0 && lanes / 2 >= count) lanes /= 2;
  return lanes;
}

/// Calls `body(i)` for this lane's share of 0 to `count` - 1: element i belongs to lane i % `Lanes`.
/// It is no collective and has no barrier.
template <int Lanes = size, class Size, class Body>
__device__ void for_each(Size count, Body body) {
#pragma unroll(unrolling<Size>)
  for (int first = 0; first < limit(count); first += Lanes) {
    const int i = first + lane<Lanes>();
    if (i < count) body(i);
  }
}

}  // namespace microgpt::warp
