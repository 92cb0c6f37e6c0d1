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
#include "microgpt_cuda/backends/grid/product.cuh"

namespace microgpt::detail::grid {

/// For the workers: puts the rows' embeddings in the residual stream.
template <class T>
__device__ __noinline__ void begin_step(int rows) {
  auto context = Context<T>::from_header(0, rows);
  if (block::thread() == 0) ++context.header().step_number;
  if (warp::index() < rows) best_so_far<T>() = {};
  Residual<T>(context).embed();
  meet();
}

/// For the whole block: draws the step's tokens and puts the next step in the header. Gives its number of
/// rows.
template <class T>
__device__ __noinline__ int end_step(unsigned round, int rows, bool cancelled) {
  auto context = Context<T>::from_header(round, rows);
  Sampler<T> sampler(context);
  sampler.report();
  return Conductor<T>(context, cancelled).next_step(sampler);
}

/// All the warps of a block but the last run the model.
template <class T, bool Timed>
__device__ void work(Context<T>& context) {
  using Stopwatch = Stopwatch<T, Timed>;
  const int layers = context.plan.stage_count / 4;
  Progress progress{};
  int slot = 0;
  int next = 0;
  // The plan lists the products in the order of these calls.
  const auto product = [&](Which which) {
    next = which == head ? 0 : next + 1;
    progress = run_product<T, Timed>(slot, next, context.round, context.rows, progress);
    slot = Header<T>::slot_after(slot);
  };

  Stopwatch::start();
  while (context.rows > 0) {
    begin_step<T>(context.rows);
    Stopwatch::lap(Timer::embed);
#pragma unroll 1
    for (int layer = 0; layer < layers; ++layer) {
      ++context.round;
      product(qkv);  // of the stream's norm, once it has the last layer's update
      attention(context, slot);
      Stopwatch::lap(Timer::attention);
      product(attention_output);
      product(mlp_up);  // of the stream's norm, once it has attention's update
      product(mlp_down);
    }
    product(head);  // of the stream's final norm
    context.rows = end_step<T>(context.round, context.rows, false);
    Stopwatch::lap(Timer::sample);
  }
  Stopwatch::add_to(context.plan.cycles);
}

/// The last warp brings them the weights.
template <class T>
__device__ void feed(Context<T>& context) {
  Feeder<T> feeder(context.plan, context.job.layout.ring);
  while (context.rows > 0) {
    int cancelled = 0;
    // The host's memory is far away, but the answer is not needed until the head is done.
    feeder.feed_step([&] {
      if (conducts() && warp::lane() == 0) cancelled = context.plan.signals->cancelled;
    });
    context.round += context.plan.stage_count / 4;
    context.rows = end_step<T>(context.round, context.rows, cancelled != 0);
  }
  feeder.drain();
}

template <class T>
__device__ void prepare_block(const Plan<T>& plan, const Job<T>& job) {
  Header<T>& header = Context<T>::header();
  const auto copy_words = [](auto& to, const auto& from) {
    for (int i = block::thread(); i < static_cast<int>(sizeof to / sizeof(int)); i += block_threads)
      reinterpret_cast<int*>(&to)[i] = reinterpret_cast<const int*>(&from)[i];
  };
  for (int i = 4 * block::thread(); i < job.layout.input; i += 4 * block_threads) *shared_at<int>(i) = 0;
  __syncthreads();
  if (block::thread() == 0) header.step_number = job.steps_before;
  header.ring.initialize(worker_warps);
  copy_words(header.plan, plan);
  copy_words(header.job, job);
  copy_words(header.step, job.first_step);
  copy_words(header.stages[0], plan.stages[0]);
  __syncthreads();
}

/// Launch it cooperatively. No mailbox may hold a step after `job.steps_before`. With `Timed`, it counts each
/// stage's cycles.
template <class T, bool Timed>
__global__ void __launch_bounds__(block_threads, 1)
    grid_kernel(const __grid_constant__ Plan<T> plan, const __grid_constant__ Job<T> job) {
  prepare_block(plan, job);
  Context<T> context{plan, job, job.steps_before * (plan.stage_count / 4), job.first_rows};
  warp::index() < worker_warps ? work<T, Timed>(context) : feed(context);
}

}  // namespace microgpt::detail::grid
