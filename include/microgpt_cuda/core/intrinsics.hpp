// The only header with inline PTX. Every function has a portable path beside it.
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
MICROGPT_HOST_DEVICE inline int computed_now(int value) {
#ifdef __CUDA_ARCH__
  asm volatile("mov.b32 %0, %0;" : "+r"(value));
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

/// Loads 16 aligned bytes of global memory that are wanted only once, and so keeps them out of the L1 cache.
MICROGPT_HOST_DEVICE inline void load_once(std::uint32_t (&words)[4], const void* from) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("ld.global.L1::no_allocate.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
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

/// From sm_90 on, starts moving `bytes` of global memory to the L2 cache. Both arguments are multiples of 16.
/// That cache is coherent, so this is safe even while another kernel still writes there.
MICROGPT_HOST_DEVICE inline void prefetch([[maybe_unused]] const void* address, [[maybe_unused]] int bytes) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
#endif
}

// Words of 4 or 8 bytes in global memory that other blocks use meanwhile.
// Each is loaded or stored whole, at the L2 cache, and orders nothing else.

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
  for (Word& word : words) word = __atomic_load_n(from++, __ATOMIC_RELAXED);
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

// On sm_120 and sm_121 a copy to the cluster's shared memory becomes a call into the driver, for which it
// reserves gigabytes of stack. A copy to the block's own does not, and can be written from CUDA 12.8 on.
#if defined(__CUDACC_VER_MAJOR__) && __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 8
#define MICROGPT_COPY_TARGET "shared::cluster"
#else
#define MICROGPT_COPY_TARGET "shared::cta"
#endif

/// From sm_90 on, one thread can start a copy from global to shared memory that goes on by itself.
/// A CopyBarrier, in shared memory, counts the bytes of one round of such copies.
/// Elsewhere its functions do nothing.
struct CopyBarrier {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  static constexpr bool available = true;

  __device__ void initialize() {
    asm volatile("mbarrier.init.shared.b64 [%0], 1;\nfence.proxy.async;" ::"r"(in_shared(this)) : "memory");
  }

  /// Orders the accesses to shared memory that came before it, in this thread or through a barrier, before
  /// the thread's later copies. A barrier alone does not, since copies reach memory by another proxy.
  __device__ static void fence() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

  /// All three are multiples of 16.
  /// The bytes are wanted only once, so they are the first to leave the L2 cache.
  __device__ void copy(void* to, const void* from, int bytes) {
    asm volatile(
        "{ .reg .b64 policy;\n"
        "createpolicy.fractional.L2::evict_first.b64 policy;\n"
        "cp.async.bulk." MICROGPT_COPY_TARGET
        ".global.mbarrier::complete_tx::bytes.L2::cache_hint "
        "[%0], [%1], %2, [%3], policy; }" ::"r"(in_shared(to)),
        "l"(from), "r"(bytes), "r"(in_shared(this))
        : "memory");
  }

  /// Opens a round, whose copies add up to `bytes`.
  __device__ void expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(in_shared(this)), "r"(bytes)
                 : "memory");
  }

  /// Waits for the copies of a round, of which `parity` is the number's lowest bit.
  __device__ void wait(int parity) const {
    for (int done = 0; done == 0;) {
      asm volatile(
          "{ .reg .pred p;\nmbarrier.try_wait.parity.shared.b64 p, [%1], %2;\nselp.b32 %0, 1, 0, p; }"
          : "=r"(done)
          : "r"(in_shared(this)), "r"(parity)
          : "memory");
    }
  }

  __device__ static std::uint32_t in_shared(const void* address) {
    return static_cast<std::uint32_t>(__cvta_generic_to_shared(address));
  }
#else
  static constexpr bool available = false;

  MICROGPT_HOST_DEVICE void initialize() {}
  MICROGPT_HOST_DEVICE static void fence() {}
  MICROGPT_HOST_DEVICE void copy(void* /*to*/, const void* /*from*/, int /*bytes*/) {}
  MICROGPT_HOST_DEVICE void expect(int /*bytes*/) {}
  MICROGPT_HOST_DEVICE void wait(int /*parity*/) const {}
#endif

  std::uint64_t state;
};

#undef MICROGPT_COPY_TARGET

// 16-bit arithmetic on pairs, which is f16 or else bf16. Each function returns false, having done nothing,
// where the GPU lacks the instruction: the portable path is then its caller's.

/// `a` -= `b`.
template <bool IsHalf>
MICROGPT_HOST_DEVICE bool try_subtract_pairs([[maybe_unused]] std::uint32_t& a,
                                             [[maybe_unused]] std::uint32_t b) {
#ifdef __CUDA_ARCH__
  if constexpr (IsHalf) {
    asm("sub.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  } else if constexpr (__CUDA_ARCH__ >= 800) {
    asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(a) : "r"(b), "r"(0xbf80bf80));  // b x -1 + a
  }
  return IsHalf || __CUDA_ARCH__ >= 800;
#else
  return false;
#endif
}

/// `warp::mma` on the tensor cores.
template <bool IsHalf>
MICROGPT_HOST_DEVICE bool try_mma([[maybe_unused]] float (&c)[4],
                                  [[maybe_unused]] const std::uint32_t (&a)[4],
                                  [[maybe_unused]] const std::uint32_t (&b)[2]) {
#ifdef __CUDA_ARCH__
  if constexpr (IsHalf && __CUDA_ARCH__ >= 800) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  } else if constexpr (__CUDA_ARCH__ >= 800) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  } else if constexpr (IsHalf) {
    for (int half = 0; half < 2; ++half) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
    }
  }
  return IsHalf || __CUDA_ARCH__ >= 800;
#else
  return false;
#endif
}

}  // namespace microgpt::detail
