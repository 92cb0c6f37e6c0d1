// One stage of a step: wait for the input, multiply it by this block's rows, and post the outputs.
#pragma once

#include "microgpt_cuda/backends/grid/multiplier.cuh"
#include "microgpt_cuda/backends/grid/residual.cuh"
#include "microgpt_cuda/backends/grid/sampler.cuh"
#include "microgpt_cuda/backends/grid/stopwatch.cuh"

namespace microgpt::detail::grid {

/// Makes the block's input, and ends with a barrier.
template <class T>
__device__ void await_input(Context<T>& context, const Stage<T>& stage, bool has_outputs) {
  if (!is_update(stage.which)) return Residual<T>(context).add_and_normalize(stage, has_outputs);
  const Layout layout = context.job.layout;
  if (has_outputs) {
    context.collect(stage.from, stage.from.box(), context.round, [&](int row, int first, const auto& run) {
      *reinterpret_cast<typename Mailbox<T>::Run*>(layout.input_row<T>(row) + first) = run;
    });
  }
  meet_with_fetches();
}

/// Calls `post(index)` in warp r of one block for the padding of row r.
template <class T, class Post>
__device__ void pad(const RowMail<T>& mail, int rows, Post post) {
  if (this_block() != 0 || warp::index() >= rows) return;
#pragma unroll 1
  for (int index = mail.size + warp::lane(); index < mail.stride; index += warp::size) post(index);
}

/// For the workers: runs the stage in `slot` of the header, and fetches stage number `next` to the slot
/// after. It is not inlined, so that one copy serves every product and stays in the instruction cache.
template <class T, bool Timed>
__device__ __noinline__ Progress run_product(int slot, int next, unsigned round, int rows,
                                             Progress progress) {
  auto context = Context<T>::from_header(round, rows);
  Stage<T>* stages = context.header().stages;
  fetch(stages + Header<T>::slot_after(slot), context.plan.stages + next, sizeof(Stage<T>));
  const Stage<T>& stage = stages[slot];
  const Which which = stage.which;
  const Activation activation = context.plan.activation;
  const RowMail<T> to = stage.to;
  const unsigned step = context.header().step_number;
  const auto post = [&](int output, float value) {
    is_update(which) ? to.post_update(warp::index(), output, value, step)
                     : to.post(warp::index(), output, value, round);
  };
  // The zeros wait for nothing, so they go ahead.
  pad(to, rows, [&](int index) { post(index, 0); });
  if (which == attention_output)
    pad(stage.from, rows, [&](int index) { stage.from.post(warp::index(), index, 0, round); });

  const auto await = [&](bool has_outputs) {
    await_input(context, stage, has_outputs);
    Stopwatch<T, Timed>::lap(Timer::of_product(which) - 1);
  };
  Multiplier<T>(context, progress).multiply(stage, await, [&](int output, float product, float units) {
    if (which == mlp_up) product = activate(activation, product) * units;
    which == head ? take_logit<T>(output, product) : post(output, product);
  });
  Stopwatch<T, Timed>::lap(Timer::of_product(which));
  context.note_failure();
  return progress;
}

}  // namespace microgpt::detail::grid
