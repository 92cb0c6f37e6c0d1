// The persistent kernel for large models: one launch, with a block on every multiprocessor, runs the layers,
// the sampler and the token loop. A step takes up to eight rows through the model at once: tokens of
// different sequences, a short prompt, or a token and guesses of those after it.
//
// Each stage waits for its input in a mailbox, multiplies it by weights that are already in shared memory,
// and posts its outputs. No layer has a barrier across the grid.
#pragma once

#include "microgpt_cuda/backends/grid/attention.cuh"
#include "microgpt_cuda/backends/grid/conductor.cuh"
#include "microgpt_cuda/backends/grid/feeder.cuh"
#include "microgpt_cuda/backends/grid/stages.cuh"

namespace microgpt::detail::grid {

/// For the workers: puts the rows' embeddings in the residual stream.
template <class T>
__device__ __noinline__ void begin_step(int rows) {
  auto context = Context<T>::from_header(0, rows);
  if (block::thread() == 0) ++context.header().step_number;
  context.fetch_stage(context.plan.stages, qkv);
  Residual<T>(context).embed();
  meet();
}

/// For the whole block: draws the step's tokens, and puts the next step in the header. A warp has the block's
/// `best` token for its own row. Gives the next step's number of rows. Workers and feeders meet in one copy.
template <class T>
__device__ __noinline__ int draw(unsigned round, int rows, warp::Rank best, bool cancelled) {
  auto context = Context<T>::from_header(round, rows);
  __syncthreads();
  Sampler<T> sampler(context);
  sampler.report(best);
  return Conductor<T>(context, cancelled).next_step(sampler);
}

/// The same, for the `threads` that share a `barrier`. Then the context has the next step's rows, or none.
template <class T>
__device__ void end_step(Context<T>& context, warp::Rank best, bool cancelled, int barrier, int threads) {
  context.note_failure();
  const int rows = draw<T>(context.round, context.rows, best, cancelled);
  meet_as_whole_warps(barrier, threads);  // the sampler splits them
  context.rows = agreed(rows);
}

/// The workers run the model.
template <class T, bool Timed>
__device__ __forceinline__ void work(Context<T>& context) {
  using Stopwatch = Stopwatch<T, Timed>;
  Stages<T, Timed> stages(context);
  Stopwatch::start();
  while (context.rows > 0) {
    begin_step<T>(context.rows);
    Stopwatch::lap(Timer::embed);
#pragma unroll 1
    while (!stages.are_at_head()) {
      ++context.round;
      stages.run(qkv);  // of the stream's norm, once it has the last layer's update
      attention(context);
      Stopwatch::lap(Timer::attention);
      stages.run(attention_output);
      stages.run(mlp_up);  // of the stream's norm, once it has attention's update
      stages.run(mlp_down);
    }
    const warp::Rank best = stages.run_head();  // of the stream's final norm
    end_step(context, best, false, workers_barrier, worker_threads);
    Stopwatch::lap(Timer::sample);
  }
  Stopwatch::add_to(context.plan.cycles);
}

/// The other warps bring them the weights.
template <class T>
__device__ __forceinline__ void feed(Context<T>& context) {
  Feeder<T> feeder(context);
  while (context.rows > 0) {
    int cancelled = 0;
    // The host's memory is far away, but the answer is not needed until the head is done.
    feeder.feed_step(context.rows, [&] {
      if (conducts() && warp::lane() == 0) cancelled = context.plan.signals->cancelled;
    });
    context.round += context.plan.stage_count / 4;
    end_step(context, {}, cancelled != 0, feeders_barrier, block::threads() - worker_threads);
  }
  feeder.drain();
}

template <class T>
__device__ void prepare_block(const Plan<T>& plan, const Job<T>& job) {
  Header<T>& header = Context<T>::header();
  const auto copy_words = [](auto& to, const auto& from) {
    for (int i = block::thread(); i < static_cast<int>(sizeof to / sizeof(int)); i += block::threads())
      reinterpret_cast<int*>(&to)[i] = reinterpret_cast<const int*>(&from)[i];
  };
  for (int i = 4 * block::thread(); i < job.layout.input; i += 4 * block::threads()) *shared_at<int>(i) = 0;
  __syncthreads();
  if (block::thread() == 0) header.step_number = job.steps_before;
  header.ring.initialize(block::warps() - worker_warps, worker_warps);
  copy_words(header.plan, plan);
  copy_words(header.job, job);
  copy_words(header.step, job.first_step);
  __syncthreads();
}

/// Launch it cooperatively. No mailbox may hold a step after `job.steps_before`. With `Timed`, it counts each
/// stage's cycles.
template <class T, bool Timed>
__global__ void __launch_bounds__(most_threads, 1)
    grid_kernel(const __grid_constant__ Plan<T> plan, const __grid_constant__ Job<T> job) {
  prepare_block(plan, job);
  Context<T> context{plan, job, job.steps_before * (plan.stage_count / 4), job.first_rows};
  context.warp < worker_warps ? work<T, Timed>(context) : feed(context);
}

}  // namespace microgpt::detail::grid
