#pragma once

#include <cuda_runtime.h>

namespace microgpt::detail {

/// Counts the clock cycles that a thread spends in a loop. A thread that is preempted may wake much later,
/// and on another multiprocessor, whose clock is unrelated. So two readings far apart say nothing, and this
/// adds up the loop's turns, each of which counts for no more than a slow turn takes.
class CycleCounter {
 public:
  /// At most the cycles since the first call. Call it in every turn.
  __device__ long long tick() {
    const auto now = static_cast<unsigned>(clock64());
    const unsigned turn = now - last_;  // a step back wraps round to a long turn
    counted_ += turn < longest_turn ? turn : longest_turn;
    last_ = now;
    return counted_;
  }

 private:
  static constexpr unsigned longest_turn = 1U << 14;  // some twenty trips to the L2 cache

  unsigned last_ = 0;
  long long counted_ = -static_cast<long long>(longest_turn);  // the first call has no turn behind it
};

/// Keeps the thread busy for at least `cycles`.
__device__ inline void spin(long long cycles) {
  for (CycleCounter counter; counter.tick() < cycles;) continue;
}

}  // namespace microgpt::detail
