#pragma once

#include "microgpt_cuda/backends/grid/block.cuh"

namespace microgpt::detail::grid {

/// Counts the cycles of each `Timer` stage in a block's first thread, and after them the steps. Unless it is
/// `Timed`, it compiles to nothing.
template <class T, bool Timed>
struct Stopwatch {
  __device__ static void start() {
    if (counts()) header().last_lap = clock64();
  }

  __device__ static void lap(int stage) {
    if (!counts()) return;
    const long long now = clock64();
    const long long cycles = now - header().last_lap;
    // Any other lap was preempted, and may have ended by another multiprocessor's clock.
    constexpr long long longest_lap = 1LL << 31;
    if (cycles >= 0 && cycles < longest_lap) header().cycles[stage] += cycles;
    if (stage == Timer::sample) ++header().cycles[Timer::count];
    header().last_lap = now;
  }

  /// Only the first block's count.
  __device__ static void add_to(long long* totals) {
    if (!counts() || this_block() != 0) return;
    for (int i = 0; i <= Timer::count; ++i) totals[i] += header().cycles[i];
  }

 private:
  __device__ static bool counts() { return Timed && block::thread() == 0; }
  __device__ static Header<T>& header() { return Context<T>::header(); }
};

}  // namespace microgpt::detail::grid
