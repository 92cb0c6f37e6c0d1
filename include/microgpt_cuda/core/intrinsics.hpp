// The only header with inline PTX. Every function has a portable path beside it.
#pragma once

#include <cmath>
#include <cstdint>

#include "microgpt_cuda/core/macros.hpp"

namespace microgpt::detail {

inline constexpr float infinity = HUGE_VALF;
inline constexpr float log2_e = 1.4426950408889634F;
inline constexpr float ln_2 = 0.6931471805599453F;

// Each of these is one instruction on a GPU, good to about 2^-22, and treats denormals as zero.
// The standard functions wrap the same instruction in range checks that double its latency.

MICROGPT_HOST_DEVICE inline float fast_exp2(float x) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return std::exp2(x);
#endif
}

MICROGPT_HOST_DEVICE inline float fast_log2(float x) {
#ifdef __CUDA_ARCH__
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return std::log2(x);
#endif
}

MICROGPT_HOST_DEVICE inline float fast_reciprocal(float x) {
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / x;
#endif
}

MICROGPT_HOST_DEVICE inline float fast_rsqrt(float x) {
#ifdef __CUDA_ARCH__
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / std::sqrt(x);
#endif
}

/// The larger of `x` and 0, where NaN stays NaN.
MICROGPT_HOST_DEVICE inline float positive_part(float x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
  return x;
#else
  return x < 0 ? 0 : x;
#endif
}

/// The upper 32 bits of `a` x `b`. Written as a 64-bit product, it costs a GPU one more instruction.
MICROGPT_HOST_DEVICE inline std::uint32_t multiply_high(std::uint32_t a, std::uint32_t b) {
#ifdef __CUDA_ARCH__
  return __umulhi(a, b);
#else
  return static_cast<std::uint32_t>(std::uint64_t{a} * b >> 32);
#endif
}

}  // namespace microgpt::detail
