// Instructions on pairs of 16-bit elements, which are f16 or else bf16. Each function returns false, having
// done nothing, where the GPU lacks the instruction: the portable path is then its caller's.
#pragma once

#include <cstdint>

#include "microgpt_cuda/core/memory_intrinsics.hpp"

namespace microgpt::detail {

/// Rounds two floats to the nearest.
template <bool IsHalf>
MICROGPT_HOST_DEVICE bool try_round_pair([[maybe_unused]] std::uint32_t& pair, [[maybe_unused]] float low,
                                         [[maybe_unused]] float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (IsHalf) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return true;
#else
  return false;
#endif
}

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

/// `a` = `a` x `b` + `c`. Denormals count in full.
template <bool IsHalf>
MICROGPT_HOST_DEVICE bool try_fma_pairs([[maybe_unused]] std::uint32_t& a, [[maybe_unused]] std::uint32_t b,
                                        [[maybe_unused]] std::uint32_t c) {
#ifdef __CUDA_ARCH__
  if constexpr (IsHalf) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  } else if constexpr (__CUDA_ARCH__ >= 800) {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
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

/// A warp loads four matrices of 8 x 8 from shared memory. Lane 8m + r gives the `row` r of matrix m.
template <bool Transposed>
MICROGPT_HOST_DEVICE bool try_load_matrices([[maybe_unused]] std::uint32_t (&words)[4],
                                            [[maybe_unused]] const void* row) {
#ifdef __CUDA_ARCH__
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(in_shared(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(in_shared(row))
                 : "memory");
  }
  return true;
#else
  return false;
#endif
}

}  // namespace microgpt::detail
