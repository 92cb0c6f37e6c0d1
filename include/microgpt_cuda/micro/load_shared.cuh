#pragma once

#include <cuda_runtime.h>

#include <cstddef>

namespace microgpt::detail {

/// Copies `count` objects from global to shared memory. The whole block calls it, and it ends in a barrier.
template <class T>
__device__ void load_shared(T* to, const T* from, int count = 1) {
  static_assert(alignof(T) % sizeof(float4) == 0, "it moves 16 bytes at a time");
  const std::size_t words = count * sizeof(T) / sizeof(float4);
  for (std::size_t i = threadIdx.x; i < words; i += blockDim.x) {
    reinterpret_cast<float4*>(to)[i] = reinterpret_cast<const float4*>(from)[i];
  }
  __syncthreads();
}

}  // namespace microgpt::detail
