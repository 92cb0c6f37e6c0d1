// Reductions of one value a lane, in registers. Every lane of a group gets the same bits, and the order
// of a sum is fixed. With `Lanes` below 32, each group of that many lanes reduces its own values.
#pragma once

#include <climits>

#include "microgpt_cuda/warp/lanes.cuh"

namespace microgpt::warp {

/// Combines the lanes' `value`s in log2(`Lanes`) shuffles. `combine` must be commutative.
template <int Lanes = size, class T, class Combine>
__device__ T reduce(T value, Combine combine) {
  static_assert(Lanes > 0 && size % Lanes == 0, "a group is 1, 2, 4, 8, 16 or 32 lanes");
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  return value;
}

template <int Lanes = size>
__device__ float sum(float value) {
  return reduce<Lanes>(value, [](float a, float b) { return a + b; });
}

// From sm_80 on, one instruction reduces the integers of a whole warp.

template <int Lanes = size>
__device__ int sum(int value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if (Lanes == size) return __reduce_add_sync(all_lanes, value);
#endif
  return reduce<Lanes>(value, [](int a, int b) { return a + b; });
}

template <int Lanes = size>
__device__ int max(int value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if (Lanes == size) return __reduce_max_sync(all_lanes, value);
#endif
  return reduce<Lanes>(value, [](int a, int b) { return a > b ? a : b; });
}

template <int Lanes = size>
__device__ int min(int value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if (Lanes == size) return __reduce_min_sync(all_lanes, value);
#endif
  return reduce<Lanes>(value, [](int a, int b) { return a < b ? a : b; });
}

/// An integer that orders as `value` does, with -0 equal to 0 and NaN above everything. No collective.
__device__ inline int ordered(float value) {
  const int magnitude = __float_as_int(value) & INT_MAX;
  return value < 0 ? -magnitude : magnitude;
}

/// The value that `ordered` made `key` from. No collective.
__device__ inline float unordered(int key) { return __int_as_float(key < 0 ? INT_MIN - key : key); }

/// The result is not specified where a value is NaN.
template <int Lanes = size>
__device__ float max(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if (Lanes == size) return unordered(max(ordered(value)));
#endif
  return reduce<Lanes>(value, [](float a, float b) { return fmaxf(a, b); });
}

/// The `index` of the lane with the highest `key`, and the lowest such index where several tie.
__device__ inline int argmax(int key, int index) { return min(key == max(key) ? index : INT_MAX); }

/// The same for floats, where NaN counts as the highest.
__device__ inline int argmax(float value, int index) { return argmax(ordered(value), index); }

/// The sum of `value` over this lane and those before it.
__device__ inline int running_sum(int value) {
#pragma unroll
  for (int distance = 1; distance < size; distance *= 2) {
    const int before = __shfl_sync(all_lanes, value, lane() - distance);
    if (lane() >= distance) value += before;
  }
  return value;
}

}  // namespace microgpt::warp
