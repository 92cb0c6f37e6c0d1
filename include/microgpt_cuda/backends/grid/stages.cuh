// A step's products. Each waits for its input, multiplies it by this block's rows, and posts the outputs.
#pragma once

#include "microgpt_cuda/backends/grid/multiplier.cuh"
#include "microgpt_cuda/backends/grid/residual.cuh"
#include "microgpt_cuda/backends/grid/sampler.cuh"
#include "microgpt_cuda/backends/grid/stopwatch.cuh"

namespace microgpt::detail::grid {

/// For the first few lanes of one block's workers: posts what each row of a stage's outputs lacks of a whole
/// run, and of attention's. The zeros wait for nothing, so they go ahead.
template <class T>
__device__ __noinline__ void post_padding(Which which, unsigned round, int rows) {
  const Stage<T>& stage = Context<T>::header().stages[which];
  const auto pad = [&](const RowMail<T>& mail, auto box, unsigned posted) {
    if (warp::index() < rows) box.from(mail.start(warp::index())).pad(mail.size, warp::lane(), posted);
  };
  is_update(which) ? pad(stage.to, stage.to.updates(), Context<T>::header().step_number)
                   : pad(stage.to, stage.to.box(), round);
  if (which == attention_output) pad(stage.from, stage.from.box(), round);
}

/// For the workers. Each product is inlined, which leaves it no branch on its kind.
template <class T, bool Timed>
class Stages {
 public:
  __device__ explicit Stages(Context<T>& context) : context_(context), multiplier_(context) {}

  /// Whether only the head is left of this step.
  __device__ bool are_at_head() const { return context_.header().stages[0].which == head; }

  /// Runs one of a layer's products, and posts its outputs.
  __device__ __forceinline__ void run(Which which) {
    const Stage<T>& stage = context_.header().stages[which];
    context_.fetch_stage(stage.next, (which + 1) % 4);
    if (context_.plan.has_ragged_mail && this_block() == 0 && context_.lane < Mailbox<T>::run)
      post_padding<T>(which, context_.round, context_.rows);
    const RowMail<T> to = stage.to;
    const int start = to.start(context_.own_row());
    const unsigned step = context_.header().step_number;
    multiply(stage, which, [&](int output, float value) {
      is_update(which) ? to.updates().post(start + output, value, step)
                       : to.box().post(start + output, from_float<T>(value), context_.round);
    });
  }

  /// Runs the head, and gives a warp this block's best token for its own row.
  __device__ __forceinline__ warp::Rank run_head() {
    BestLogit<T> best(context_);
    multiply(context_.header().stages[0], head, [&](int token, float logit) { best.consider(token, logit); });
    return best.of_warp();
  }

 private:
  template <class Use>
  __device__ __forceinline__ void multiply(const Stage<T>& stage, Which which, Use use) {
    if (!is_update(which)) Residual<T>(context_).fetch_norms(stage);
    const auto await_input = [&] {
      is_update(which) ? receive(stage.from) : Residual<T>(context_).add_and_normalize(stage);
      Stopwatch<T, Timed>::lap(Timer::of_product(which) - 1);
    };
    if (stage.cut.has(this_block())) {
      multiplier_.multiply(stage, which, await_input, use);
    } else {
      sit_out(which);
    }
    Stopwatch<T, Timed>::lap(Timer::of_product(which));
  }

  /// For a block with no part in a product. It still adds every update, since a later product may need the
  /// stream.
  __device__ __forceinline__ void sit_out(Which which) const {
    if (which == mlp_up || which == head) return add_update<T>(which % 4, context_.rows);
    context_.await_stage();
    meet();
    // The one before QKV waits until after attention, which so starts early, where the block has time then.
    const auto has = [&](Which other) { return context_.header().stages[other].cut.has(this_block()); };
    if (which == qkv ? has(attention_output) : which == attention_output && !has(qkv))
      add_update<T>(qkv, context_.rows);
  }

  /// Makes the block's input of the vectors in `mail`, and ends with a barrier.
  __device__ __forceinline__ void receive(const RowMail<T> mail) {
    const Layout& layout = context_.job.layout;
    context_.await_stage();
    collect<3, 8>(context_, mail, mail.box(), context_.round, [&](const Segment<T>& segment, auto run) {
      *reinterpret_cast<uint2*>(layout.input_row<T>(segment.row) + segment.in_row()) = bit_cast<uint2>(run);
    });
    meet();
  }

  Context<T>& context_;
  Multiplier<T> multiplier_;
};

}  // namespace microgpt::detail::grid
