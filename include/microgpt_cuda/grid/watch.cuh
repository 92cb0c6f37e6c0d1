#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "microgpt_cuda/core/cycles.cuh"
#include "microgpt_cuda/core/intrinsics.hpp"
#include "microgpt_cuda/core/memory_intrinsics.hpp"
#include "microgpt_cuda/warp/lanes.cuh"

namespace microgpt::grid {

/// Global memory, which must be zero at the start of a launch, by which one wait that gives up ends all the
/// others.
struct alignas(16) Alarm {
  std::uint32_t words[4];
};

/// One thread's guard against waiting for ever. Once it has `failed`, its waits end at once and deliver
/// garbage. So a kernel needs no way out of each wait: it goes on to a point where the whole block can ask,
/// and returns there.
class Watch {
 public:
  /// A wait gives up after `patience` clock cycles, not counting any time that the thread was preempted.
  __device__ Watch(Alarm* alarm, long long patience) : alarm_(alarm), patience_(patience) {}

  __device__ bool failed() const { return failed_ != 0; }

  /// Calls `ready()` until it is true, or this wait or any other has given up.
  template <class Ready>
  __device__ void wait_until(Ready ready) {
    keep_trying([&] { return ready() || failed(); });
  }

  /// The same for a warp, until `ready()` is true in all its lanes at once. Lanes that leave a wait one by
  /// one may go on apart, and then each shuffle or barrier takes them several times as long.
  template <class Ready>
  __device__ void wait_in_warp_until(Ready ready) {
    keep_trying([&] { return __all_sync(warp::all_lanes, ready() || failed()) != 0; });
  }

 private:
  template <class Done>
  __device__ void keep_trying(Done done) {
    constexpr int tries_between_looks = 64;  // at the alarm, which costs a trip to L2 too
    detail::CycleCounter counter;
    for (unsigned tries = 0; !done(); ++tries) {
      const long long now = clock64();
      if (tries % tries_between_looks < tries_between_looks - 1) continue;
      if (counter.count_to(now) <= patience_ && !alarmed()) continue;
      detail::store_relaxed(alarm_->words, 1U);
      failed_ = detail::computed_now(1);
    }
  }

  __device__ bool alarmed() const {
    Alarm seen;
    detail::load_relaxed(seen.words, alarm_->words);
    return seen.words[0] != 0;
  }

  Alarm* alarm_;
  long long patience_;
  // Where the compiler knows its values, it keeps a copy for each wait.
  int failed_ = detail::computed_now(0);
};

}  // namespace microgpt::grid
