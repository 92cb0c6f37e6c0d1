#include "simt/block.hpp"

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "simt/device.hpp"

dim3 threadIdx, blockDim;

namespace simt {
namespace {

Block* running_block = nullptr;

}  // namespace

Block& Block::running() { return *running_block; }

void Block::start(const std::function<void()>& kernel) {
  unfinished_ = static_cast<int>(blockDim.x);
  threads_.resize(std::max<std::size_t>(threads_.size(), unfinished_));
  warps_.assign((unfinished_ + warp_size - 1) / warp_size, {});
  barriers_ = {};
  runs_ = 0;
  for (int i = 0; i < unfinished_; ++i) {
    threads_[i].fiber.start(kernel);
    threads_[i].barrier = nullptr;
  }
}

bool Block::run() {
  running_block = this;
  reached_barrier_ = false;
  yielded_.open();
  const int unfinished_before = unfinished_;
  const auto count = static_cast<int>(warps_.size());
  bool backwards = ++runs_ % 3 == 0;  // out of step with the order of blocks
  for (bool progress = true; progress; backwards = !backwards) {
    progress = false;
    for (int i = 0; i < count; ++i) progress = run_warp(backwards ? count - 1 - i : i) || progress;
  }
  return reached_barrier_ || unfinished_ < unfinished_before;
}

/// Runs the lanes of a warp until none can go on. Returns whether any ran.
bool Block::run_warp(int warp) {
  const int lanes = std::min(warp_size, static_cast<int>(blockDim.x) - warp * warp_size);
  bool any = false;
  for (bool progress = true; progress; any = any || progress) {
    progress = false;
    static unsigned passes = 0;
    const bool backwards = ++passes % 3 == 0;
    for (int i = 0; i < lanes; ++i) {
      threadIdx.x = warp * warp_size + (backwards ? lanes - 1 - i : i);
      Thread& thread = threads_[threadIdx.x];
      if (!thread.ready()) continue;
      thread.fiber.resume();
      if (thread.fiber.finished()) --unfinished_;
      progress = true;
    }
  }
  return any;
}

void Block::wait_at(Barrier& barrier, int count) {
  Thread& self = threads_[threadIdx.x];
  self.barrier = &barrier;
  self.generation = barrier.generation;
  if (++barrier.arrived == count) barrier.open();
  self.fiber.pause();
}

std::uint64_t Block::exchange(std::uint64_t bits, int source) {
  Warp& warp = warps_[threadIdx.x / warp_size];
  std::uint64_t* offers = warp.offers[warp.barrier.generation % 2];
  offers[threadIdx.x % warp_size] = bits;
  wait_at(warp.barrier, warp_size);
  return offers[source];
}

bool Block::vote_at(Barrier& barrier, int count, bool vote) {
  bool& any = barrier.votes[barrier.generation % 2];
  any = vote || (any && barrier.arrived > 0);
  wait_at(barrier, count);
  return any;
}

bool Block::any_lane(bool vote) { return vote_at(warps_[threadIdx.x / warp_size].barrier, warp_size, vote); }

bool Block::barrier(int id, int threads, bool vote) {
  reached_barrier_ = true;
  return vote_at(barriers_.at(id), threads, vote);
}

void Block::yield() { wait_at(yielded_, INT_MAX); }

std::uint64_t exchange(unsigned mask, std::uint64_t bits, int source) {
  if (mask != ~0U) std::abort();
  return Block::running().exchange(bits, source);
}

bool any_lane(unsigned mask, bool vote) {
  if (mask != ~0U) std::abort();
  return Block::running().any_lane(vote);
}

bool barrier(int id, int threads, bool vote) { return Block::running().barrier(id, threads, vote); }

}  // namespace simt
