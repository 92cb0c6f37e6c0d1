#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "simt/fiber.hpp"

namespace simt {

/// The threads of a block, with their warps and barriers. It keeps their stacks from one start to the next.
class Block {
 public:
  /// Makes the next `run` begin `kernel` in each of `blockDim.x` threads.
  void start(const std::function<void()>& kernel);

  /// Runs the threads until each has ended, waits at a barrier or has yielded.
  /// Returns whether any ended or reached a block barrier.
  bool run();

  bool finished() const { return unfinished_ == 0; }

  /// After `run`: whether the threads that are left wait for ever.
  bool stuck() const { return !finished() && yielded_.arrived == 0; }

  /// The block that is in `run`. Its threads call the functions below.
  static Block& running();

  std::uint64_t exchange(std::uint64_t bits, int source);
  bool any_lane(bool vote);
  bool barrier(int id, int threads, bool vote);

  /// Pauses the calling thread until the next `run`.
  void yield();

 private:
  static constexpr int warp_size = 32;

  struct Barrier {
    int arrived = 0;
    unsigned generation = 0;
    bool votes[2] = {};  // by generation, since a thread may vote again before another has read

    void open() {
      arrived = 0;
      ++generation;
    }
  };

  struct Thread {
    Fiber fiber;
    const Barrier* barrier = nullptr;  // the last that it reached...
    unsigned generation = 0;           // ...and where that stood then

    bool ready() const {
      return !fiber.finished() && (barrier == nullptr || barrier->generation != generation);
    }
  };

  struct Warp {
    Barrier barrier;
    std::uint64_t offers[2][warp_size] = {};  // in turn, since a lane may offer again before another has read
  };

  void wait_at(Barrier& barrier, int count);
  bool vote_at(Barrier& barrier, int count, bool vote);
  bool run_warp(int warp);

  std::deque<Thread> threads_;
  std::vector<Warp> warps_;
  std::array<Barrier, 16> barriers_;
  Barrier yielded_;  // only `run` opens it
  int unfinished_ = 0;
  unsigned runs_ = 0;
  bool reached_barrier_ = false;
};

}  // namespace simt
