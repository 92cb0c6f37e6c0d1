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

/// For the workers: runs the model, and gives a warp the block's best token for its own row.
template <class T, bool Timed>
__device__ __forceinline__ warp::Rank work(Context<T>& context) {
  Stages<T, Timed> stages(context);
  begin_step<T>(context.rows);
  Stopwatch<T, Timed>::lap(Timer::embed);
#pragma unroll 1
  while (!stages.are_at_head()) {
    ++context.round;
    stages.run(qkv);  // of the stream's norm, once it has the last layer's update
    attention(context);
    Stopwatch<T, Timed>::lap(Timer::attention);
    stages.run(attention_output);
    stages.run(mlp_up);  // of the stream's norm, once it has attention's update
    stages.run(mlp_down);
  }
  return stages.run_head();  // of the stream's final norm
}

/// For the whole block: draws the step's tokens, and puts the next step in the header. Gives its number of
/// rows, which is 0 at the end of the launch.
template <class T>
__device__ __noinline__ int draw(unsigned round, int rows, warp::Rank best) {
  auto context = Context<T>::from_header(round, rows);
  __syncthreads();
  Sampler<T> sampler(context);
  sampler.report(best);
  return Conductor<T>(context).next_step(sampler);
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
  Stopwatch<T, Timed>::start();
#pragma unroll 1
  while (context.rows > 0) {
    warp::Rank best;
    if (context.warp < worker_warps) {
      best = work<T, Timed>(context);
    } else {
      Feeder<T>::feed_step(context);
    }
    context.note_failure();
    const int rows = draw<T>(context.round, context.rows, best);
    __syncthreads();  // the sampler splits the warps, and this tells the compiler that they are whole again
    context.rows = agreed(rows);
    Stopwatch<T, Timed>::lap(Timer::sample);
  }
  Feeder<T>::drain(context);
  Stopwatch<T, Timed>::add_to(plan.cycles);
}

}  // namespace microgpt::detail::grid
