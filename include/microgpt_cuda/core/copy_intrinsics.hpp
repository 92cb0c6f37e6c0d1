// Copies from global to shared memory that go on while the thread does other work.
#pragma once

#include <cstdint>

#include "microgpt_cuda/core/memory_intrinsics.hpp"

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

/// Tells the L2 cache that bytes are wanted only once, and so are the first to leave it, but for a `kept`
/// share of them from 0 to 1. An address is always in that share, or never.
MICROGPT_HOST_DEVICE inline std::uint64_t streaming_policy([[maybe_unused]] float kept) {
  std::uint64_t policy = 0;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  if (kept > 0) {
    asm("createpolicy.fractional.L2::evict_normal.L2::evict_first.b64 %0, %1;" : "=l"(policy) : "f"(kept));
  } else {
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  }
#endif
  return policy;
}

/// Waits for this thread's `copy_async`s. A barrier then shows them to the others.
MICROGPT_HOST_DEVICE inline void await_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/// The instructions that copy from global to shared memory. Each needs a later GPU than the one before.
enum class Copies {
  plain,  ///< loads and stores
  async,  ///< 16 bytes a thread, from sm_80 on
  bulk,   ///< any length from one thread, from sm_90 on
};

}  // namespace microgpt::detail
