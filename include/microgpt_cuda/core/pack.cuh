// Moving elements between memory and a thread's registers, 16 bytes at a time where the address allows.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#include "microgpt_cuda/core/elements.hpp"
#include "microgpt_cuda/core/memory_intrinsics.hpp"
#include "microgpt_cuda/core/pair_intrinsics.hpp"

namespace microgpt {

inline constexpr int pack_bytes = 16;

/// How many `T`s one instruction moves.
template <class T>
inline constexpr int pack_size = pack_bytes / static_cast<int>(sizeof(T));

namespace detail {

MICROGPT_HOST_DEVICE inline bool is_pack_aligned(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) % pack_bytes == 0;
}

/// Starts moving the whole packs among `count` elements to the L2 cache. `from` may be null. For one thread.
template <class T>
__device__ void prefetch_elements(const T* from, int count) {
  const int bytes = count / pack_size<T> * pack_bytes;
  if (from != nullptr && is_pack_aligned(from) && bytes > 0) prefetch(from, bytes);
}

/// Two floats, rounded to the 16-bit type `T`, as they lie in memory.
template <class T>
__device__ std::uint32_t rounded_pair(float low, float high) {
  std::uint32_t pair = 0;
  if (try_round_pair<std::is_same_v<T, Half>>(pair, low, high)) return pair;
  return from_float<T>(low).bits | static_cast<std::uint32_t>(from_float<T>(high).bits) << 16;
}

}  // namespace detail

/// `N` neighbouring elements as they lie in memory. Index it only with constants, or it leaves the registers.
template <class T, int N = pack_size<T>>
struct alignas(pack_bytes) Pack {
  static_assert(N % pack_size<T> == 0);
  static constexpr int per_word = 4 / static_cast<int>(sizeof(T));

  std::uint32_t words[N / per_word];

  __device__ T get(int i) const {
    if constexpr (per_word == 1) {
      return detail::bit_cast<T>(words[i]);
    } else {
      return {static_cast<std::uint16_t>(words[i / 2] >> (i % 2 * 16))};
    }
  }

  /// Element `i` must still be zero.
  __device__ void put(int i, T element) {
    if constexpr (per_word == 1) {
      words[i] = detail::bit_cast<std::uint32_t>(element);
    } else {
      words[i / 2] |= static_cast<std::uint32_t>(element.bits) << (i % 2 * 16);
    }
  }

  __device__ float operator[](int i) const { return to_float(get(i)); }

  /// The pack whose element i is `value(i)`, rounded.
  template <class Value>
  __device__ static Pack of(Value value) {
    Pack pack{};
#pragma unroll
    for (int i = 0; i < N; i += per_word) {
      const float first = value(i);
      if constexpr (per_word == 1) {
        pack.put(i, first);
      } else {
        pack.words[i / 2] = detail::rounded_pair<T>(first, value(i + 1));
      }
    }
    return pack;
  }

  /// The elements at `from`, of which only the first `count` exist: the rest are zero.
  /// `count` may be negative.
  __device__ static Pack load(const T* from, int count) {
    if (count >= N && detail::is_pack_aligned(from)) return *reinterpret_cast<const Pack*>(from);
    return count > 0 ? load_rarely(from, count) : Pack{};
  }

  /// Whole, aligned elements in global memory, which the L1 cache is not to keep. If they are
  /// `streamed`, neither is the L2 cache.
  __device__ static Pack load_uncached(const T* from, bool streamed = false) {
    Pack pack;
#pragma unroll
    for (int first = 0; first < N; first += pack_size<T>) {
      std::uint32_t four[4];
      streamed ? detail::load_streaming(four, from + first) : detail::load_once(four, from + first);
#pragma unroll
      for (int i = 0; i < 4; ++i) pack.words[first / per_word + i] = four[i];
    }
    return pack;
  }

  /// Like `load`, an element at a time, for a loop that expects no alignment.
  __device__ static Pack load_elements(const T* from, int count) {
    Pack pack{};
#pragma unroll
    for (int i = 0; i < N; ++i) pack.put(i, i < count ? from[i] : T{});
    return pack;
  }

  /// Writes the first `count` elements.
  __device__ void store(T* to, int count) const {
    if (count >= N && detail::is_pack_aligned(to)) {
      *reinterpret_cast<Pack*>(to) = *this;
    } else if (count > 0) {
      store_rarely(*this, to, count);
    }
  }

 private:
  // Inlined at every use, these would be most of a kernel's code and of the time to compile it.

  __device__ __noinline__ static Pack load_rarely(const T* from, int count) {
    return load_elements(from, count);
  }

  __device__ __noinline__ static void store_rarely(Pack pack, T* to, int count) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) to[i] = pack.get(i);
    }
  }
};

}  // namespace microgpt
