// What all the parts of the grid kernel share inside a block.
#pragma once

#include "microgpt_cuda/backends/grid/job.cuh"
#include "microgpt_cuda/backends/grid/plan.cuh"
#include "microgpt_cuda/backends/grid/timers.hpp"

namespace microgpt::detail::grid {

/// What the conductor makes of a step.
struct Verdict {
  int drawn[max_step_rows];     ///< by each row
  int expected[max_step_rows];  ///< with masks: as in `Steer`, padded with `no_token`
  Step next;
  int kept;   ///< with drafts: how many of `drawn` count
  int match;  ///< with drafts: where the context last ended as it did before this step
};

/// The start of a block's shared memory. `Layout` places the rest.
template <class T>
struct Header {
  Plan<T> plan;  ///< copies, for the functions that are not inlined
  Job<T> job;
  bool has_failed;  ///< whether a wait has given up
  bool cancelled;   ///< by the host. Only the conductor asks
  Ring::Control ring;
  Step step;
  unsigned step_number;  ///< counts on from launch to launch, as the rounds do
  /// One for each product of a layer, and the head borrows the first. Each arrives during the stage before.
  Stage<T> stages[4];
  Verdict verdict;
  block::ReduceScratch reduce;
  long long cycles[Timer::count + 1];
  long long last_lap;
};

__device__ inline int this_block() { return static_cast<int>(blockIdx.x); }
__device__ inline int blocks() { return static_cast<int>(gridDim.x); }

/// Whether this block leads the others from step to step. The last has the fewest rows of the head.
__device__ inline bool conducts() { return this_block() == blocks() - 1; }

/// The numbers of a block's barriers, after that of `__syncthreads`. Each of attention's teams has one.
enum Barrier { workers_barrier = 1, first_teams_barrier };

/// A barrier for the workers, without the feeders.
__device__ inline void meet() { __barrier_sync_count(workers_barrier, worker_threads); }

/// Tells the compiler that a warp's lanes agree on `value`. It cannot see that of a thread's index, or across
/// a call that is not inlined. One branch that may split a warp makes it guard all the later ones, which then
/// take three times as long.
__device__ inline int agreed(int value) { return __shfl_sync(warp::all_lanes, value, 0); }

/// What a thread knows during a step.
template <class T>
struct Context {
  const Plan<T>& plan;
  const Job<T>& job;
  unsigned round;      ///< one for each layer of each step
  int rows;            ///< in this step
  unsigned chunk = 0;  ///< the ring's next. For a feeder, the first of this step
  int warp = agreed(warp::index());
  /// Through a shuffle, or the compiler would ask the hardware for it at each use, which takes 25 cycles.
  int lane = __shfl_sync(warp::all_lanes, warp::lane(), warp::lane());
  Watch watch{plan.alarm, plan.patience};

  /// For a function that is not inlined, and so cannot reach the kernel's parameters.
  __device__ static Context from_header(unsigned round, int rows) {
    return {header().plan, header().job, round, agreed(rows)};
  }

  __device__ static Header<T>& header() { return *shared_at<Header<T>>(0); }
  __device__ static Feed feed(int row) { return header().step.rows[row]; }

  /// Tells the block if a wait of this thread's has given up. Every context does so before the step ends.
  __device__ void note_failure() const {
    if (watch.failed()) header().has_failed = true;
  }

  /// A barrier for the whole block, which says whether a wait has given up in any of its threads.
  __device__ bool any_failed() const {
    return __syncthreads_or(static_cast<int>(watch.failed() || header().has_failed)) != 0;
  }

  /// The row whose outputs this warp finishes. The last workers do that, since they collect the least.
  __device__ int own_row() const { return worker_warps - 1 - warp; }
  __device__ bool has_own_row() const {
    return static_cast<unsigned>(own_row()) < static_cast<unsigned>(rows);
  }

  /// For the workers, of which the last starts copying `stage` to a `place` in the header.
  __device__ void fetch_stage(const Stage<T>* stage, int place) const {
    if (own_row() != 0) return;
    auto* to = reinterpret_cast<char*>(header().stages + place);
#pragma unroll
    for (int first = 0; first < static_cast<int>(sizeof *stage); first += warp::size * pack_bytes) {
      const int i = first + lane * pack_bytes;
      if (i < static_cast<int>(sizeof *stage))
        copy_async(to + i, reinterpret_cast<const char*>(stage) + i, true);
    }
  }

  /// For the workers. It is there after the next barrier.
  __device__ void await_stage() const {
    if (own_row() == 0) await_copies();
  }
};

}  // namespace microgpt::detail::grid
