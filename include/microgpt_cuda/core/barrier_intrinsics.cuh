// A barrier that also waits for copies to shared memory.
#pragma once

#include <cuda_runtime.h>

#include "microgpt_cuda/core/memory_intrinsics.hpp"

namespace microgpt::detail {

// On sm_120 and sm_121 a copy to the cluster's shared memory becomes a call into the driver, for which it
// reserves gigabytes of stack. A copy to the block's own does not, and can be written from CUDA 12.8 on.
#if defined(__CUDACC_VER_MAJOR__) && __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 8
#define MICROGPT_COPY_TARGET "shared::cluster"
#else
#define MICROGPT_COPY_TARGET "shared::cta"
#endif

// From sm_90 on, a warp can sleep until a phase ends, and leave its turns to the others.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define MICROGPT_PHASE_TEST "mbarrier.try_wait"
#else
#define MICROGPT_PHASE_TEST "mbarrier.test_wait"
#endif

/// A barrier in shared memory at which some threads arrive without waiting, and others wait without arriving.
/// A phase ends with its last arrival and its last copy, and what came before those is then visible to a
/// thread that has waited. No thread may fall two phases behind.
class alignas(8) PhaseBarrier {
 public:
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  /// A block barrier must follow.
  __device__ void initialize(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(in_shared(this)), "r"(arrivals) : "memory");
  }

  __device__ void arrive() {
    asm volatile("{ .reg .b64 state;\nmbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(in_shared(this))
                 : "memory");
  }

  /// Arrives once this thread's `copy_async`s are done.
  __device__ void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(in_shared(this)) : "memory");
  }

  /// Whether a phase has ended, of whose number `parity` is the lowest bit.
  __device__ bool has_ended(int parity) const {
    int ended = 0;
    asm volatile("{ .reg .pred p;\n" MICROGPT_PHASE_TEST
                 ".parity.shared.b64 p, [%1], %2;\nselp.b32 %0, 1, 0, p; }"
                 : "=r"(ended)
                 : "r"(in_shared(this)), "r"(parity)
                 : "memory");
    return ended != 0;
  }
#else
  __device__ void initialize(int arrivals) {
    words_[0] = 0;
    words_[1] = arrivals;
  }

  __device__ void arrive() {
    __threadfence_block();
    if (atomicAdd(words_, 1) == 2 * words_[1] - 1) atomicAdd(words_, -2 * words_[1]);
  }

  __device__ void arrive_after_copies() { arrive(); }

  __device__ bool has_ended(int parity) const {
    const int arrived = *static_cast<const volatile int*>(words_);
    __threadfence_block();
    return arrived / words_[1] % 2 != parity;
  }
#endif

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  static constexpr bool has_bulk_copies = true;

  /// Orders the accesses to shared memory that came before it, in this thread or through a barrier, before
  /// the thread's later bulk copies. A barrier alone does not, since those reach memory by another proxy.
  __device__ static void fence_bulk_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

  /// Starts a copy of `bytes` that are expected. The first three arguments are multiples of 16, and `policy`
  /// is a `streaming_policy`.
  __device__ void copy_in_bulk(void* to, const void* from, int bytes, std::uint64_t policy) {
    asm volatile(
        "cp.async.bulk." MICROGPT_COPY_TARGET
        ".global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::"r"(in_shared(to)),
        "l"(from), "r"(bytes), "r"(in_shared(this)), "l"(policy)
        : "memory");
  }

  /// For a warp: true in one lane. The compiler then knows that a copy has one set of arguments, and not 32.
  __device__ static bool is_elected() {
    int elected = 0;
    asm volatile("{ .reg .pred p;\nelect.sync _|p, 0xffffffff;\nselp.b32 %0, 1, 0, p; }" : "=r"(elected));
    return elected != 0;
  }

  /// Makes this phase wait for so many bytes of bulk copies. It comes before the thread arrives.
  __device__ void expect(int bytes) {
    asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(in_shared(this)), "r"(bytes)
                 : "memory");
  }
#else
  static constexpr bool has_bulk_copies = false;

  __device__ static void fence_bulk_copies() {}
  __device__ void copy_in_bulk(void* /*to*/, const void* /*from*/, int /*bytes*/, std::uint64_t /*policy*/) {}
  __device__ static bool is_elected() { return false; }
  __device__ void expect(int /*bytes*/) {}
#endif

 private:
  int words_[2];  // the hardware's own, or the arrivals of two phases and how many end one
};

#undef MICROGPT_COPY_TARGET
#undef MICROGPT_PHASE_TEST

}  // namespace microgpt::detail
