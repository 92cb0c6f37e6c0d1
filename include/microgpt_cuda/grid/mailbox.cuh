// Hands values from any blocks of a cooperative launch to any others, in one trip through the L2 cache.
//
// Each value travels in one word with the number of its round, and readers poll the words themselves. There
// is no flag and no barrier, and so no second trip. Why that is sound:
//
//  1. A word is stored and loaded whole, by relaxed operations of GPU scope. So a reader that sees this
//     round's number has this round's value. No order between words is needed, and none is given.
//  2. A word must not be posted again until all its readers have it. The caller sees to that: between two
//     rounds of one mailbox, the writer collects something that every reader posted after it had read. That
//     post depends on the read, by its value or by the branch that ended the wait, so the read cannot see
//     the later store.
//  3. A mailbox starts as zeros, and rounds count from 1, in one launch or on through several. A word has
//     only the lowest bits of its round: beside a 16-bit value, each must be posted at least once in 65,535
//     rounds.
//  4. It orders no other memory. To hand over ordinary stores too, put __syncthreads() and __threadfence()
//     before the post, and __threadfence() and __syncthreads() after the collect: a release and an acquire.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "microgpt_cuda/core/memory_intrinsics.hpp"
#include "microgpt_cuda/core/size.hpp"
#include "microgpt_cuda/grid/watch.cuh"

namespace microgpt::grid {

/// A view of an array of `T`s, of 2 or 4 bytes, on their way between blocks. Only the highest `ValueBits` of
/// each travel: with 22 of a float's, it shares 4 bytes with its round, where the whole float would take 8.
template <class T, int ValueBits = 8 * sizeof(T)>
class Mailbox {
  static_assert((sizeof(T) == 2 || sizeof(T) == 4) && ValueBits <= 8 * sizeof(T));
  using Bits = std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>;
  using Word = std::conditional_t<(ValueBits < 32), std::uint32_t, std::uint64_t>;
  static constexpr int dropped_bits = 8 * sizeof(T) - ValueBits;

 public:
  /// The neighbouring values that one load brings.
  static constexpr int run = 16 / sizeof(Word);
  struct alignas(sizeof(T) * run) Run {
    T values[run];
  };

  /// The global memory that `size` values take, in whole cache lines.
  static constexpr std::size_t bytes(int size) { return sizeof(Word) * round_up(size, 128 / sizeof(Word)); }

  Mailbox() = default;
  /// `memory` is aligned to 16 bytes.
  MICROGPT_HOST_DEVICE explicit Mailbox(void* memory) : words_(static_cast<Word*>(memory)) {}

  /// The values from `index` on.
  __device__ Mailbox from(int index) const { return Mailbox(words_ + index); }

  /// For any one thread.
  __device__ void post(int index, T value, unsigned round) const {
    detail::store_relaxed(words_ + index, static_cast<Word>(round) << ValueBits |
                                              detail::bit_cast<Bits>(value) >> dropped_bits);
  }

  /// Posts zeros after the last of `size` values, to the end of its run. `thread` counts from 0 among a few
  /// that call it.
  __device__ void pad(int size, int thread, unsigned round) const {
    if (thread < (-size & (run - 1))) post(size + thread, T{}, round);
  }

  /// Waits for the runs that hold the values from `begin` to `end` - 1, and calls `use(first, run)` for each.
  /// All of each run must be posted. Threads `share` the runs in turn, `Depth` each at a time. It has no
  /// barrier.
  template <int Depth = 1, class Use>
  __device__ void collect(int begin, int end, unsigned round, Share share, Watch& watch, Use use) const {
    const int step = share.count * run;
#pragma unroll 1
    for (int first = (begin & -run) + share.index * run; first < end; first += Depth * step) {
      const auto wanted = [&](int i) { return i == 0 || first + i * step < end; };
      Polled<Depth, run> polled(round);
      watch.wait_until([&] { return polled.load_runs(words_ + first, step, wanted); });
#pragma unroll
      for (int i = 0; i < Depth; ++i) {
        if (wanted(i)) use(first + i * step, polled.run_of(i));
      }
    }
  }

  /// The same where whole `warps` share the runs, and leave each wait together. `begin` starts a run.
  template <int Depth, class Use>
  __device__ void collect_in_warps(int begin, int end, unsigned round, Share warps, Watch& watch,
                                   Use use) const {
    const int step = warps.count * warp::size * run;
#pragma unroll 1
    for (int first = begin + warps.index * warp::size * run; first < end; first += Depth * step) {
      const auto place = [&](int i) { return first + warp::lane() * run + i * step; };
      const auto wanted = [&](int i) { return place(i) < end; };
      Run runs[Depth];
      gather(runs, place(0), step, wanted, round, watch);
#pragma unroll
      for (int i = 0; i < Depth; ++i) {
        if (wanted(i)) use(place(i), runs[i]);
      }
    }
  }

  /// For a warp: waits for each lane's runs, which lie `step` apart from `first` on. Run i is zeros unless it
  /// is `wanted(i)`.
  template <int N, class Wanted>
  __device__ void gather(Run (&runs)[N], int first, int step, Wanted wanted, unsigned round,
                         Watch& watch) const {
    Polled<N, run> polled(round);
    watch.wait_in_warp_until([&] { return polled.load_runs(words_ + first, step, wanted); });
#pragma unroll
    for (int i = 0; i < N; ++i) runs[i] = polled.run_of(i);
  }

  /// For a warp: waits for the values at each lane's `indices`. An index below zero gives a zero.
  template <int N>
  __device__ void gather(T (&values)[N], const int (&indices)[N], unsigned round, Watch& watch) const {
    Polled<1, N> polled(round);
    watch.wait_in_warp_until([&] {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (indices[i] >= 0) polled.words[0][i] = detail::load_relaxed(words_ + indices[i]);
      }
      return polled.has_arrived();
    });
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = value_of(polled.words[0][i]);
  }

 private:
  /// The words that a thread has loaded. Until then each is a zero that has arrived.
  template <int Loads, int Words>
  struct Polled {
    Word tag;
    Word words[Loads][Words];

    __device__ explicit Polled(unsigned round) : tag(static_cast<Word>(round) << ValueBits) {
#pragma unroll
      for (int i = 0; i < Loads * Words; ++i) words[i / Words][i % Words] = tag;
    }

    __device__ bool has_arrived() const {
      Word differences = 0;
#pragma unroll
      for (int i = 0; i < Loads * Words; ++i) differences |= words[i / Words][i % Words] ^ tag;
      return differences >> ValueBits == 0;
    }

    template <class Wanted>
    __device__ bool load_runs(const Word* first, int step, Wanted wanted) {
#pragma unroll
      for (int i = 0; i < Loads; ++i) {
        if (wanted(i)) detail::load_relaxed(words[i], first + i * step);
      }
      return has_arrived();
    }

    __device__ Run run_of(int load) const {
      Run values;
#pragma unroll
      for (int i = 0; i < run; ++i) values.values[i] = value_of(words[load][i]);
      return values;
    }
  };

  __device__ static T value_of(Word word) {
    return detail::bit_cast<T>(static_cast<Bits>(word << dropped_bits));
  }

  Word* words_ = nullptr;
};

}  // namespace microgpt::grid
