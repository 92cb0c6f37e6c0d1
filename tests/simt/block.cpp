#include "simt/block.hpp"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <deque>
#include <vector>

#include "simt/device.hpp"
#include "simt/fiber.hpp"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace microgpt::detail {
float4 dynamic_shared_memory[simt::max_shared_bytes / sizeof(float4)];  // core/launch.cuh declares it
}

namespace simt {
namespace {

constexpr int warp_size = 32;

struct Barrier {
  int arrived = 0;
  unsigned generation = 0;
  bool votes[2] = {};  // by generation, since a thread may vote again before another has read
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

std::deque<Thread>& threads = *new std::deque<Thread>;  // kept for the next block, with their stacks
std::vector<Warp> warps;
std::array<Barrier, 16> block_barriers;

void wait_at(Barrier& barrier, int count) {
  Thread& self = threads[threadIdx.x];
  self.barrier = &barrier;
  self.generation = barrier.generation;
  if (++barrier.arrived == count) {
    barrier.arrived = 0;
    ++barrier.generation;
  }
  self.fiber.pause();
}

/// Runs the lanes of a warp until none can go on. Returns whether any ran.
bool run_warp(int warp) {
  const int lanes = std::min(warp_size, static_cast<int>(blockDim.x) - warp * warp_size);
  bool any = false;
  for (bool progress = true; progress; any = any || progress) {
    progress = false;
    static unsigned passes = 0;
    const bool backwards = ++passes % 3 == 0;
    for (int i = 0; i < lanes; ++i) {
      threadIdx.x = warp * warp_size + (backwards ? lanes - 1 - i : i);
      if (!threads[threadIdx.x].ready()) continue;
      threads[threadIdx.x].fiber.resume();
      progress = true;
    }
  }
  return any;
}

void reset_shared_memory(std::size_t bytes) {
  char* memory = reinterpret_cast<char*>(microgpt::detail::dynamic_shared_memory);
  ASAN_UNPOISON_MEMORY_REGION(memory, max_shared_bytes);
  std::fill_n(memory, bytes, '\xff');
  ASAN_POISON_MEMORY_REGION(memory + bytes, max_shared_bytes - bytes);
}

}  // namespace

std::uint64_t exchange(unsigned mask, std::uint64_t bits, int source) {
  if (mask != ~0U) std::abort();
  Warp& warp = warps[threadIdx.x / warp_size];
  std::uint64_t* offers = warp.offers[warp.barrier.generation % 2];
  offers[threadIdx.x % warp_size] = bits;
  wait_at(warp.barrier, warp_size);
  return offers[source];
}

bool barrier(int id, int threads, bool vote) {
  Barrier& barrier = block_barriers.at(id);
  bool& any = barrier.votes[barrier.generation % 2];
  any = vote || (any && barrier.arrived > 0);
  wait_at(barrier, threads);
  return any;
}

bool run_block(const std::function<void()>& kernel, std::size_t shared_bytes) {
  const auto count = static_cast<int>(blockDim.x);
  const int warp_count = (count + warp_size - 1) / warp_size;
  reset_shared_memory(shared_bytes);
  threads.resize(std::max<std::size_t>(threads.size(), count));
  warps.assign(warp_count, {});
  block_barriers = {};
  for (int i = 0; i < count; ++i) {
    threads[i].fiber.start(kernel);
    threads[i].barrier = nullptr;
  }
  bool backwards = false;
  for (bool progress = true; progress; backwards = !backwards) {
    progress = false;
    for (int i = 0; i < warp_count; ++i) progress = run_warp(backwards ? warp_count - 1 - i : i) || progress;
  }
  return std::all_of(threads.begin(), threads.begin() + count,
                     [](const Thread& t) { return t.fiber.finished(); });
}

}  // namespace simt
