// Inline PTX lives here and in the other files named for intrinsics, and nowhere else.
// Every function has a portable path beside it.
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

#ifdef __CUDA_ARCH__
/// An address in shared memory, as instructions take it.
__device__ inline std::uint32_t in_shared(const void* address) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(address));
}
#endif

/// The same `address` in shared memory, for a kernel that has no clusters. From sm_90 on, the compiler
/// otherwise asks again and again for the block's place in its cluster, which makes the highest byte.
template <class T>
MICROGPT_HOST_DEVICE T* without_cluster(T* address) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  return static_cast<T*>(__cvta_shared_to_generic(in_shared(address) & 0xffffff));
#else
  return address;
#endif
}

/// Starts moving the line at `address` to the L2 cache.
MICROGPT_HOST_DEVICE inline void prefetch_line([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

/// Loads 16 aligned bytes of global memory, which are then the first to leave the caches.
MICROGPT_HOST_DEVICE inline void load_streaming(std::uint32_t (&words)[4], const void* from) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("ld.global.cs.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(from));
#elif defined(__CUDA_ARCH__)
  asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(from));
#else
  memcpy(words, from, sizeof words);
#endif
}

/// Loads 16 aligned bytes of global memory that are wanted only once, and so keeps them out of the L1 cache.
MICROGPT_HOST_DEVICE inline void load_once(std::uint32_t (&words)[4], const void* from) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(from));
#else
  load_streaming(words, from);
#endif
}

/// The same for memory that no kernel writes while this one runs, so that the compiler may move the load.
MICROGPT_HOST_DEVICE inline void load_constant_once(std::uint32_t (&words)[4], const void* from) {
#ifdef __CUDA_ARCH__
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(from));
#else
  memcpy(words, from, sizeof words);
#endif
}

/// From sm_90 on, starts moving `bytes` of global memory to the L2 cache. Both arguments are multiples of 16.
/// That cache is coherent, so this is safe even while another kernel still writes there.
MICROGPT_HOST_DEVICE inline void prefetch([[maybe_unused]] const void* address, [[maybe_unused]] int bytes) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
#endif
}

/// A fence for the whole GPU. It is cheaper than `__threadfence`, which also orders all fences with each
/// other.
MICROGPT_HOST_DEVICE inline void release_and_acquire() {
#ifdef __CUDA_ARCH__
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
#endif
}

// Words of 4 or 8 bytes in global memory that other blocks use meanwhile.
// Each is loaded or stored whole, at the L2 cache, and orders nothing else.

template <class Word>
MICROGPT_HOST_DEVICE Word load_relaxed(const Word* from) {
#ifdef __CUDA_ARCH__
  Word word;
  if constexpr (sizeof(Word) == 4) {
    asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(word) : "l"(from) : "memory");
  } else {
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(from) : "memory");
  }
  return word;
#else
  return __atomic_load_n(from, __ATOMIC_RELAXED);
#endif
}

/// `from` is aligned to 16 bytes.
template <class Word>
MICROGPT_HOST_DEVICE void load_relaxed(Word (&words)[16 / sizeof(Word)], const Word* from) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(Word) == 4) {
    asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "l"(from)
                 : "memory");
  } else {
    asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(words[0]), "=l"(words[1])
                 : "l"(from)
                 : "memory");
  }
#else
  for (Word& word : words) word = load_relaxed(from++);
#endif
}

template <class Word>
MICROGPT_HOST_DEVICE void store_relaxed(Word* to, Word word) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(Word) == 4) {
    asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(to), "r"(word) : "memory");
  } else {
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(to), "l"(word) : "memory");
  }
#else
  __atomic_store_n(to, word, __ATOMIC_RELAXED);
#endif
}

}  // namespace microgpt::detail
