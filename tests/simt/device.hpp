// What device code sees of the stand-in.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

#define __host__
#define __device__
#define __global__
#define __noinline__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)

// No storage class of C++ gives each block a variable of its own.
#define __shared__ \
  _Pragma("GCC error \"the stand-in has no __shared__ variables; use microgpt::shared_memory\"")

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x_size = 1, unsigned y_size = 1, unsigned z_size = 1) : x(x_size), y(y_size), z(z_size) {}
};
struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) float4 {
  float x, y, z, w;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace simt {

/// Waits until all 32 lanes have offered their bits, and returns those of lane `source`.
std::uint64_t exchange(unsigned mask, std::uint64_t bits, int source);

/// Waits until all 32 lanes have voted. Returns whether any of them voted yes.
bool any_lane(unsigned mask, bool vote);

/// Waits until `threads` threads have reached barrier `id`. Returns whether any of them voted yes.
bool barrier(int id, int threads, bool vote = false);

}  // namespace simt

template <class T>
T __shfl_sync(unsigned mask, T value, int source) {
  static_assert(sizeof(T) <= sizeof(std::uint64_t));
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = simt::exchange(mask, bits, source & 31);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x) ^ distance);
}

inline int __any_sync(unsigned mask, bool vote) { return simt::any_lane(mask, vote) ? 1 : 0; }
inline int __all_sync(unsigned mask, bool vote) { return 1 - __any_sync(mask, !vote); }

inline void __syncwarp(unsigned mask = ~0U) { simt::exchange(mask, 0, 0); }
inline void __syncthreads() { simt::barrier(0, static_cast<int>(blockDim.x)); }
inline int __syncthreads_or(int vote) {
  return simt::barrier(0, static_cast<int>(blockDim.x), vote != 0) ? 1 : 0;
}
inline int __syncthreads_and(int vote) { return 1 - __syncthreads_or(vote == 0 ? 1 : 0); }
inline void __barrier_sync_count(int id, int threads) { simt::barrier(id, threads); }

// One thread runs at a time, so every write is seen at once.
inline void __threadfence_block() {}
inline void __threadfence() {}

/// Lets the rest of the block run, and then the other blocks that are alive. Returns the virtual time.
long long clock64();

inline int __float_as_int(float value) {
  int bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

inline float __int_as_float(int bits) {
  float value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

inline int atomicAdd(int* target, int value) { return std::exchange(*target, *target + value); }
inline unsigned long long atomicAdd(unsigned long long* target, unsigned long long value) {
  return std::exchange(*target, *target + value);
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}
inline float __fdividef(float a, float b) { return a / b; }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int max(int a, int b) { return a > b ? a : b; }
inline int min(int a, int b) { return a < b ? a : b; }
inline float rsqrtf(float x) { return 1 / std::sqrt(x); }
