// The persistent kernel for large models: one launch, with a block on every multiprocessor, runs the layers,
// the sampler and the token loop. Each stage waits for its input in a mailbox, multiplies it by rows that are
// already in shared memory, and posts its outputs. No layer has a barrier across the grid.
#pragma once

#include "microgpt_cuda/backends/grid/attention.cuh"
#include "microgpt_cuda/backends/grid/multiplier.cuh"
#include "microgpt_cuda/backends/grid/residual.cuh"
#include "microgpt_cuda/backends/grid/sampler.cuh"
#include "microgpt_cuda/core/cycles.cuh"

namespace microgpt::detail::grid {

/// A block's part in one step after another. With `Timed`, it counts each stage's cycles.
template <class T, bool Timed>
class Stepper {
 public:
  __device__ Stepper(const Plan<T>& plan, const Steps<T>& job)
      : plan_(plan), job_(job), multiplier_(plan), residual_(plan), watch_(plan.alarm, plan.patience) {
    if (Timed) last_lap_ = clock64();
  }

  __device__ StepEnd step(int token, Draw draw) {
    residual_.embed(token, draw.position);
    lap(Timer::embed);
    const int splits = computed_now(Attention<T>::splits_at(plan_, draw.position));
    // One body for the four products keeps the code within the instruction cache.
#pragma unroll 1
    for (int stage = 0; stage < 4 * plan_.layers; ++stage) {
      const int layer = stage >> 2;
      const auto which = static_cast<Which>(stage & 3);
      if (which == qkv) ++round_;
      if (which == attention_output && this_block() < plan_.heads * splits)
        attend(layer, draw.position, splits);
      if (which == attention_output) lap(Timer::attention);
      multiply_and_post(which, layer);
      lap(timer_of(which));
    }
    Sampler<T> sampler(plan_, job_, draw);
    const auto final_norm = [&] {
      residual_.add_and_normalize(mlp_down, round_, plan_.norms[2], 0, watch_);
      lap(Timer::final_norm);
    };
    multiplier_.multiply(head, 0, final_norm,
                         [&](int id, float logit, float /*gated*/) { sampler.take(id, logit); });
    lap(Timer::head);
    const StepEnd outcome = sampler.finish(round_, watch_);
    lap(Timer::sample);
    return outcome;
  }

  __device__ void end() { multiplier_.end(); }

 private:
  /// What comes before each of a layer's four products:
  ///
  ///     qkv                the norm of the residual stream, once it has the last layer's update
  ///     attention_output   all the heads' attention
  ///     mlp_up             the norm of the stream, once it has attention's update
  ///     mlp_down           the hidden units
  __device__ void await_input(Which which, int layer) {
    if (!is_update(which)) {
      const bool first = which == qkv;
      const unsigned round = !first ? round_ : layer > 0 ? round_ - 1 : 0;
      return residual_.add_and_normalize(first ? mlp_down : attention_output, round,
                                         plan_.norms[first ? 0 : 1], layer, watch_);
    }
    if (this_block() == plan_.delay.block) spin(plan_.delay.cycles);
    const auto keep = [&](int first, const auto& run) {
      *shared_at<typename Mailbox<T>::Run>(plan_.shared.input + first * sizeof(T)) = run;
    };
    const Share share{block::thread(), polling_threads};
    if (share.index < share.count && which == attention_output) {
      plan_.mail.attended.template collect<2>(0, plan_.heads * plan_.head_size, round_, share, watch_, keep);
    } else if (share.index < share.count) {
      plan_.mail.outputs[mlp_up].template collect<4>(0, plan_.posted[mlp_up], round_, share, watch_, keep);
    }
    __syncthreads();
  }

  __device__ void multiply_and_post(Which which, int layer) {
    const Mailbox<T> mailbox = plan_.mail.outputs[which];
    const Cut& cut = plan_.cuts[which];
    const auto await = [&] {
      await_input(which, layer);
      lap(timer_of(which) - 1);
    };
    multiplier_.multiply(which, layer, await, [&](int output, float product, float up) {
      if (which == mlp_up) product = activate(plan_.activation, product) * (cut.halves == 2 ? up : 1);
      mailbox.post(output, from_float<T>(product), round_);
    });
    if (warp::index() == padding_warp) post_zeros(which);
  }

  __device__ void post_zeros(Which which) const {
    const Mailbox<T>& mailbox = plan_.mail.outputs[which];
    const Cut& cut = plan_.cuts[which];
    if (is_update(which) && this_block() >= cut.busy_blocks && warp::lane() == 0) {
      mailbox.post(cut.outputs + this_block() - cut.busy_blocks, T{}, round_);
    }
    if (this_block() < blocks() - 1) return;  // the last block has the least to do, so it pads
    mailbox.pad(plan_.posted[which], warp::lane(), round_);
    if (which == qkv) plan_.mail.attended.pad(plan_.heads * plan_.head_size, warp::lane(), round_);
  }

  __device__ void attend(int layer, int position, int splits) {
    const std::ptrdiff_t start = layer * job_.cache_stride;
    const float scale = plan_.scale_scores_by_layer
                            ? __fdividef(plan_.score_scale, static_cast<float>(layer + 1))
                            : plan_.score_scale;
    Attention<T>{
        plan_, job_.keys + start, job_.values + start, job_.pages, position, scale, round_, watch_}(splits);
  }

  /// That of the wait for its input is the one before.
  __device__ static int timer_of(Which which) {
    return which == qkv ? Timer::qkv : Timer::attention_output + 2 * (which - attention_output);
  }

  __device__ void lap([[maybe_unused]] int stage) {
    if constexpr (Timed) {
      if (block::thread() != 0) return;
      const long long now = clock64();
      // Any other lap was preempted, and may have ended by another multiprocessor's clock.
      constexpr long long longest_lap = 1LL << 31;
      if (now >= last_lap_ && now - last_lap_ < longest_lap) header().cycles[stage] += now - last_lap_;
      last_lap_ = now;
    }
  }

  const Plan<T>& plan_;
  const Steps<T>& job_;
  Multiplier<T> multiplier_;
  Residual<T> residual_;
  Watch watch_;
  unsigned round_ = 0;  // one for each layer of each step
  long long last_lap_ = 0;
};

/// Makes up to `job.count` steps. Launch it cooperatively, with zeros in the
/// mailboxes.
template <class T, bool Timed>
__global__ void __launch_bounds__(block_threads, 1)
    grid_kernel(const __grid_constant__ Plan<T> plan, const __grid_constant__ Steps<T> job) {
  // Padding meets weights of zero, and so must not be NaN.
  for (int i = offsetof(Header, moments) + 4 * block::thread(); i < plan.shared.ring.offset;
       i += 4 * block_threads)
    *shared_at<int>(i) = 0;
  __syncthreads();
  if (block::thread() < plan.rope.pairs)
    shared_at<float>(plan.shared.frequencies)[block::thread()] = plan.rope.frequencies[block::thread()];

  Stepper<T, Timed> stepper(plan, job);
  int token = job.token;
  for (int step = 0; step < job.count; ++step) {
    const StepEnd outcome = stepper.step(token, {job.draw.sample, job.draw.position + step});
    if (outcome.failed) {
      plan.signals->timed_out = 1;
      break;
    }
    token = outcome.token;
    if (this_block() == 0 && from_last() == 0) {
      job.tokens[step] = token;
      if (Timed) ++plan.cycles[Timer::count];
    }
    if (outcome.cancelled || plan.end_tokens.contain(token)) break;
    if (job.tallies != nullptr && from_last() == 0 && token / plan.cuts[head].block_outputs == this_block())
      job.tallies[token].uses += Tally::drawn;
  }
  stepper.end();
  if (Timed && this_block() == 0 && block::thread() == 0) {
    for (int stage = 0; stage < Timer::count; ++stage) plan.cycles[stage] += header().cycles[stage];
  }
}

}  // namespace microgpt::detail::grid
