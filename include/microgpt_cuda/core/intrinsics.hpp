// Instructions for arithmetic. Inline PTX lives here and in the other files named for intrinsics, and nowhere
// else. Every function has a portable path beside it.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "microgpt_cuda/core/macros.hpp"

namespace microgpt::detail {

inline constexpr float infinity = HUGE_VALF;
inline constexpr float log2_e = 1.4426950408889634F;
inline constexpr float ln_2 = 0.6931471805599453F;

template <class To, class From>
MICROGPT_HOST_DEVICE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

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

/// The larger of `x` and `y`, or NaN if either is.
MICROGPT_HOST_DEVICE inline float max_or_nan(float x, float y) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
#else
  return x < y || y != y ? y : x;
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

/// (`bits` & `mask`) | `set`. Written so with two constants, it costs a GPU two instructions in place of one.
MICROGPT_HOST_DEVICE inline std::uint32_t mask_and_set(std::uint32_t bits, std::uint32_t mask,
                                                       std::uint32_t set) {
#ifdef __CUDA_ARCH__
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "r"(mask), "r"(set));
  return bits;
#else
  return (bits & mask) | set;
#endif
}

/// Has `value` worked out by here. The compiler would otherwise leave that until its first use, after a wait.
template <class Word>
MICROGPT_HOST_DEVICE Word computed_now(Word value) {
#ifdef __CUDA_ARCH__
  auto bits = bit_cast<std::uint32_t>(value);
  asm volatile("mov.b32 %0, %0;" : "+r"(bits));
  value = bit_cast<Word>(bits);
#endif
  return value;
}

/// The sine and cosine of `angle`, good to about 2^-21 for angles of up to some millions.
MICROGPT_HOST_DEVICE inline void fast_sincos(float angle, float& sine, float& cosine) {
#ifdef __CUDA_ARCH__
  // The instructions are accurate only from -pi to pi.
  // 2 pi is split in two, so that no bit of the rest is lost.
  const float turns = rintf(angle * 0.15915494F);
  __sincosf(fmaf(turns, 1.7484555e-7F, fmaf(turns, -6.2831855F, angle)), &sine, &cosine);
#else
  sine = std::sin(angle);
  cosine = std::cos(angle);
#endif
}

// Conversions of the 16-bit types' bits. Those from float round to the nearest, and to even on a tie.

MICROGPT_HOST_DEVICE inline float half_to_float(std::uint16_t bits) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  // With no branch, so that loops of it vectorise, and with no denormal float,
  // which a CPU is slow to multiply.
  const std::uint32_t shifted = (bits & 0x7fffU) << 13;
  const std::uint32_t special = shifted >= 0x0f800000 ? 0x38000000 : 0;
  const std::uint32_t denormal = shifted < 0x00800000 ? ~0U : 0;
  const float magnitude = bit_cast<float>(shifted + 0x38000000 + special + (denormal & 0x00800000)) -
                          bit_cast<float>(denormal & 0x38800000);
  return bit_cast<float>(bit_cast<std::uint32_t>(magnitude) | (bits & 0x8000U) << 16);
#endif
}

MICROGPT_HOST_DEVICE inline std::uint16_t float_to_half(float value) {
#ifdef __CUDA_ARCH__
  std::uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const std::uint32_t sign = bit_cast<std::uint32_t>(value) >> 16 & 0x8000;
  const float magnitude = std::abs(value);
  const auto bits = bit_cast<std::uint32_t>(magnitude);
  if (std::isnan(value)) return 0x7fff;
  if (magnitude >= 65520) return sign | 0x7c00;
  if (magnitude < 0x1p-14F) return sign | static_cast<std::uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  return sign | (bits - 0x38000000 + 0xfff + (bits >> 13 & 1)) >> 13;
#endif
}

MICROGPT_HOST_DEVICE inline std::uint16_t float_to_bfloat(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  std::uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const auto bits = bit_cast<std::uint32_t>(value);
  return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

}  // namespace microgpt::detail
