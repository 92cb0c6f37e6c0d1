// What the functions in block/ assume unless they say otherwise:
//  - All the threads of a one-dimensional block of whole warps call it together, with the same arguments.
//  - Its inputs are visible to the whole block, and need only their element's alignment.
//  - Scratch is shared memory that the caller passes in, not initialised. The function is done with it on
//    return, so calls can follow one another on the same scratch with no barrier between them.
//  - Arguments go in one order: outputs, inputs, sizes, threads, scratch, store, share.
#pragma once

#include "microgpt_cuda/warp/lanes.cuh"

namespace microgpt::block {

inline constexpr int max_warps = 32;

__device__ inline int thread() { return static_cast<int>(threadIdx.x); }
__device__ inline int threads() { return static_cast<int>(blockDim.x); }
__device__ inline int warps() { return static_cast<int>(blockDim.x / warp::size); }

}  // namespace microgpt::block
