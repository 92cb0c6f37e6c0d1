// Loads, stores, prefetches and fences that C++ cannot spell, each with a portable path beside it.
#pragma once

#include <cstdint>
#include <cstring>

#include "microgpt_cuda/core/macros.hpp"

namespace microgpt::detail {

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
