// All that depends on the processor. A kernel is written once, as a template over one of the structs below,
// and `run_kernel` compiles it for each of them, so a program needs no flags to run at full speed.
//
// Vectors cross these functions by reference, since the instruction sets pass them by value in different
// ways. The few lines of assembly stand in for <immintrin.h>, which takes longer to compile than the whole
// backend.
#pragma once

#include <cstdint>
#include <cstring>

#include "microgpt_cuda/core/elements.hpp"

/// Unrolls a short loop at -O2 as at -O3, so that the array that it indexes can live in registers.
#if defined(__CUDA_ARCH__)
#define MICROGPT_UNROLL
#elif defined(__clang__)
#define MICROGPT_UNROLL _Pragma("unroll")
#else
#define MICROGPT_UNROLL _Pragma("GCC unroll 32")
#endif

// nvcc hands that pragma on to the host compiler, but warns that it does not know it.
#ifdef __NVCC__
#pragma nv_diag_suppress 1675
#endif

#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
#define MICROGPT_AVX2 __attribute__((target("avx2,fma,f16c")))
#define MICROGPT_AVX512 __attribute__((target("avx2,fma,f16c,avx512f")))
#endif

namespace microgpt::detail::cpu {

/// A processor that has one has those before it too.
enum class InstructionSet { baseline, avx2, avx512 };

/// Vectors of 16 bytes, which every processor has or its compiler imitates: SSE2 on x86-64.
struct Portable {
  static constexpr int lanes = 4;
  static constexpr int registers = 16;
  using Vector = float __attribute__((vector_size(16)));
  using Integers = std::int32_t __attribute__((vector_size(16)));
  using Words = std::uint32_t __attribute__((vector_size(16)));

  static void fill(Vector& out, float value) { out = Vector{value, value, value, value}; }
  static void add_product(Vector& sum, const Vector& a, const Vector& b) { sum += a * b; }
  /// A NaN in `x` stays.
  static void raise_to(Vector& x, const Vector& least) { x = least > x ? least : x; }

  static void widen(Vector& out, const BFloat16* from) { out = reinterpret_cast<Vector>(upper_halves(from)); }

  static void widen(Vector& out, const std::int8_t* from) {
    // A byte plus 128, in the lowest bits of the float 2^23, is added to it.
    std::uint32_t four = 0;
    std::memcpy(&four, from, sizeof four);
    four ^= 0x80808080U;
    const Words bytes = Words{four, four >> 8, four >> 16, four >> 24} & 0xffU;
    out = reinterpret_cast<Vector>(bytes | 0x4b000000U) - (0x1p23F + 128);
  }

  /// As `half_to_float`.
  static void widen(Vector& out, const Half* from) {
    const Words bits = upper_halves(from);
    const auto shifted = reinterpret_cast<Integers>(bits << 1 >> 4);
    const Integers special = (shifted >= 0x0f800000) & 0x38000000;
    const Integers denormal = shifted < 0x00800000;
    const Vector magnitude =
        reinterpret_cast<Vector>(shifted + 0x38000000 + special + (denormal & 0x00800000)) -
        reinterpret_cast<Vector>(denormal & 0x38800000);
    out = reinterpret_cast<Vector>(reinterpret_cast<Words>(magnitude) | (bits & 0x80000000U));
  }

 private:
  /// Four 16-bit elements, each above 16 zeros.
  static Words upper_halves(const void* from) {
    using Pair = std::uint64_t __attribute__((vector_size(16)));
    using Shorts = std::uint16_t __attribute__((vector_size(16)));
    std::uint64_t four = 0;
    std::memcpy(&four, from, sizeof four);
    const auto bits = reinterpret_cast<Shorts>(Pair{four, 0});
#if defined(__clang__)
    return reinterpret_cast<Words>(__builtin_shufflevector(Shorts{}, bits, 0, 8, 1, 9, 2, 10, 3, 11));
#else
    return reinterpret_cast<Words>(__builtin_shuffle(Shorts{}, bits, Shorts{0, 8, 1, 9, 2, 10, 3, 11}));
#endif
  }
};

#if defined(__aarch64__) && !defined(__CUDA_ARCH__)

/// Every 64-bit ARM has more registers than that, a fused product, and a conversion from f16.
struct Neon : Portable {
  static constexpr int registers = 32;

  static void add_product(Vector& sum, const Vector& a, const Vector& b) {
    asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
  }

  using Portable::widen;
  static void widen(Vector& out, const Half* from) {
    double four = 0;
    std::memcpy(&four, from, sizeof four);
    asm("fcvtl %0.4s, %1.4h" : "=w"(out) : "w"(four));
  }
};

using Baseline = Neon;
#else
using Baseline = Portable;
#endif

#ifdef MICROGPT_AVX2

struct Avx2 {
  static constexpr int lanes = 8;
  static constexpr int registers = 16;
  using Vector = float __attribute__((vector_size(32)));
  using Words = std::uint32_t __attribute__((vector_size(32)));

  MICROGPT_AVX2 static void fill(Vector& out, float value) { out = value - Vector{}; }

  MICROGPT_AVX2 static void add_product(Vector& sum, const Vector& a, const Vector& b) {
    Vector result = sum;
    asm("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+x"(result) : "x"(a), "x"(b));
    sum = result;
  }

  MICROGPT_AVX2 static void raise_to(Vector& x, const Vector& least) { x = least > x ? least : x; }

  MICROGPT_AVX2 static void widen(Vector& out, const BFloat16* from) {
    Words words;
    asm("vpmovzxwd {%1, %0|%0, %1}" : "=x"(words) : "m"(*reinterpret_cast<const Stored*>(from)));
    out = reinterpret_cast<Vector>(words << 16);
  }

  MICROGPT_AVX2 static void widen(Vector& out, const Half* from) {
    Vector result;
    asm("vcvtph2ps {%1, %0|%0, %1}" : "=x"(result) : "m"(*reinterpret_cast<const Stored*>(from)));
    out = result;
  }

  MICROGPT_AVX2 static void widen(Vector& out, const std::int8_t* from) {
    Vector result;
    asm("vpmovsxbd {%1, %0|%0, %1}\n\tvcvtdq2ps %0, %0"
        : "=x"(result)
        : "m"(*reinterpret_cast<const Bytes*>(from)));
    out = result;
  }

 private:
  using Stored = std::uint16_t __attribute__((vector_size(16), aligned(2), may_alias));
  using Bytes = std::int8_t __attribute__((vector_size(8), aligned(1), may_alias));
};

struct Avx512 {
  static constexpr int lanes = 16;
  static constexpr int registers = 32;
  using Vector = float __attribute__((vector_size(64)));
  using Words = std::uint32_t __attribute__((vector_size(64)));

  MICROGPT_AVX512 static void fill(Vector& out, float value) { out = value - Vector{}; }

  MICROGPT_AVX512 static void add_product(Vector& sum, const Vector& a, const Vector& b) {
    Vector result = sum;
    asm("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+v"(result) : "v"(a), "v"(b));
    sum = result;
  }

  MICROGPT_AVX512 static void raise_to(Vector& x, const Vector& least) { x = least > x ? least : x; }

  MICROGPT_AVX512 static void widen(Vector& out, const BFloat16* from) {
    Words words;
    asm("vpmovzxwd {%1, %0|%0, %1}" : "=v"(words) : "m"(*reinterpret_cast<const Stored*>(from)));
    out = reinterpret_cast<Vector>(words << 16);
  }

  MICROGPT_AVX512 static void widen(Vector& out, const Half* from) {
    Vector result;
    asm("vcvtph2ps {%1, %0|%0, %1}" : "=v"(result) : "m"(*reinterpret_cast<const Stored*>(from)));
    out = result;
  }

  MICROGPT_AVX512 static void widen(Vector& out, const std::int8_t* from) {
    Vector result;
    asm("vpmovsxbd {%1, %0|%0, %1}\n\tvcvtdq2ps %0, %0"
        : "=v"(result)
        : "m"(*reinterpret_cast<const Bytes*>(from)));
    out = result;
  }

 private:
  using Stored = std::uint16_t __attribute__((vector_size(32), aligned(2), may_alias));
  using Bytes = std::int8_t __attribute__((vector_size(16), aligned(1), may_alias));
};

#endif

// The loop over a kernel's items, once for each instruction set. All that it calls becomes a part of it.

template <class Kernel>
__attribute__((flatten, noinline)) void run_baseline(const Kernel& kernel, int first, int end) {
  for (int item = first; item < end; ++item) kernel.template run<Baseline>(item);
}

#ifdef MICROGPT_AVX2
template <class Kernel>
MICROGPT_AVX2 __attribute__((flatten)) void run_avx2(const Kernel& kernel, int first, int end) {
  for (int item = first; item < end; ++item) kernel.template run<Avx2>(item);
}

template <class Kernel>
MICROGPT_AVX512 __attribute__((flatten)) void run_avx512(const Kernel& kernel, int first, int end) {
  for (int item = first; item < end; ++item) kernel.template run<Avx512>(item);
}
#endif

/// The widest that both this processor and its operating system support.
inline InstructionSet best_instruction_set() {
#ifdef MICROGPT_AVX2
  __builtin_cpu_init();  // in case this runs before `main`
  // Every processor with these two has F16C, for which some compilers cannot ask.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return __builtin_cpu_supports("avx512f") ? InstructionSet::avx512 : InstructionSet::avx2;
#endif
  return InstructionSet::baseline;
}

/// Calls `kernel.run<Set>(item)` for the items from `first` to `end`. The processor must have `instructions`.
template <class Kernel>
void run_kernel([[maybe_unused]] InstructionSet instructions, const Kernel& kernel, int first, int end) {
#ifdef MICROGPT_AVX2
  if (instructions == InstructionSet::avx512) return run_avx512(kernel, first, end);
  if (instructions == InstructionSet::avx2) return run_avx2(kernel, first, end);
#endif
  run_baseline(kernel, first, end);
}

}  // namespace microgpt::detail::cpu
