// What all the parts of the grid kernel share inside a block.
#pragma once

#include "microgpt_cuda/backends/grid/job.cuh"
#include "microgpt_cuda/backends/grid/plan.cuh"
#include "microgpt_cuda/backends/grid/timers.hpp"

namespace microgpt::detail::grid {

/// What the conductor makes of a step.
struct Verdict {
  int drawn[max_step_rows];  ///< by each row
  Step next;
  int kept;   ///< with drafts: how many of `drawn` count
  int match;  ///< with drafts: where the context last ended as it did before this step
};

/// The start of a block's shared memory. `Layout` places the rest.
template <class T>
struct Header {
  static constexpr int stage_slots = 4;
  __device__ static int slot_after(int slot) { return (slot + 1) % unsigned{stage_slots}; }

  Plan<T> plan;  ///< copies, for the functions that are not inlined
  Job<T> job;
  bool has_failed;  ///< whether a wait has given up
  Ring::Control ring;
  Step step;
  unsigned step_number;  ///< counts on from launch to launch, as the rounds do
  /// In turn: one arrives while a slow warp may still read the one before last.
  Stage<T> stages[stage_slots];
  Verdict verdict;
  block::ReduceScratch reduce;
  long long cycles[Timer::count + 1];
  long long last_lap;
};

template <class Element>
__device__ Element* shared_at(int offset) {
  return reinterpret_cast<Element*>(shared_memory<char>() + offset);
}

__device__ inline int this_block() { return static_cast<int>(blockIdx.x); }
__device__ inline int blocks() { return static_cast<int>(gridDim.x); }

/// A barrier for the workers, without the feeding warp.
__device__ inline void meet() { __barrier_sync_count(1, worker_threads); }

/// Starts copying `bytes` of whole packs to shared memory, for all the workers.
__device__ inline void fetch(void* to, const void* from, int bytes) {
#pragma unroll 1
  for (int i = (worker_threads - 1 - block::thread()) * pack_bytes; i < bytes;
       i += worker_threads * pack_bytes)
    copy_async(static_cast<char*>(to) + i, static_cast<const char*>(from) + i, true);
}

/// The same barrier, after which all that was fetched is there.
__device__ inline void meet_with_fetches() {
  await_copies();
  meet();
}

/// What a thread knows during a step.
template <class T>
struct Context {
  const Plan<T>& plan;
  const Job<T>& job;
  unsigned round;  ///< one for each layer of each step
  int rows;        ///< in this step
  Watch watch{plan.alarm, plan.patience};

  /// For a function that is not inlined, and so cannot reach the kernel's parameters.
  __device__ static Context from_header(unsigned round, int rows) {
    return {header().plan, header().job, round, rows};
  }

  __device__ static Header<T>& header() { return *shared_memory<Header<T>>(); }
  __device__ static Feed feed(int row) { return header().step.rows[row]; }

  /// Tells the block if a wait of this thread's has given up. Every context does so before the step ends.
  __device__ void note_failure() const {
    if (watch.failed()) header().has_failed = true;
  }

  /// A barrier for the whole block, which says whether a wait has given up in any of its threads.
  __device__ bool any_failed() const {
    return __syncthreads_or(static_cast<int>(watch.failed() || header().has_failed)) != 0;
  }

  /// For the workers: waits for every row's vector in `box`, which is `mail`'s and was posted in round
  /// `posted`. Calls `use(row, first, run)` for each run of its elements. No barrier.
  template <class Box, class Use>
  __device__ void collect(RowMail<T> mail, Box box, unsigned posted, Use use) {
    box.template collect<2>(0, rows * mail.stride, posted, {block::thread(), worker_threads}, watch,
                            [&](int index, const typename Box::Run& run) {
                              const int row = mail.by_stride.quotient(index);
                              use(row, index - row * mail.stride, run);
                            });
  }
};

}  // namespace microgpt::detail::grid
