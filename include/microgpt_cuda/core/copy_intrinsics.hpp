// Copies from global to shared memory that go on while the thread does other work.
#pragma once

#include <cstdint>

#include "microgpt_cuda/core/intrinsics.hpp"

namespace microgpt::detail {

/// Starts copying 16 aligned bytes, or writing zeros where they are not `wanted`. Before sm_80 it is done on
/// return.
MICROGPT_HOST_DEVICE inline void copy_async(void* to, const void* from, bool wanted) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(in_shared(to)), "l"(from),
               "r"(wanted ? 16 : 0)
               : "memory");
#else
  struct alignas(16) Bytes {
    std::uint32_t words[4];
  };
  *static_cast<Bytes*>(to) = wanted ? *static_cast<const Bytes*>(from) : Bytes{};
#endif
}

/// Waits for this thread's `copy_async`s. A barrier then shows them to the others.
MICROGPT_HOST_DEVICE inline void await_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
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

}  // namespace microgpt::detail
