#pragma once

#include <cuda_runtime.h>

namespace microgpt::detail {

/// Counts the clock cycles that a thread spends in a loop. A thread that is preempted may wake much later,
/// and on another multiprocessor, whose clock is unrelated. So two readings far apart say nothing, and this
/// adds up short stretches, each of which counts for no more than a slow one takes.
class CycleCounter {
 public:
  /// Takes a reading of `clock64`, and gives at most the cycles since the first. Call it every few dozen
  /// turns.
  __device__ long long count_to(long long reading) {
    const auto now = static_cast<unsigned>(reading);
    const unsigned stretch = now - last_;  // a step back wraps round to a long one
    counted_ += stretch < longest ? stretch : longest;
    last_ = now;
    return counted_;
  }

 private:
  static constexpr unsigned longest = 1U << 18;  // some hundreds of trips to the L2 cache

  unsigned last_ = 0;
  long long counted_ = -static_cast<long long>(longest);  // the first reading ends no stretch
};

/// Keeps the thread busy for at least `cycles`.
__device__ inline void spin(long long cycles) {
  for (CycleCounter counter; counter.count_to(clock64()) < cycles;) continue;
}

}  // namespace microgpt::detail
