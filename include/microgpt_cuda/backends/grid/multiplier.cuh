// A block's share of a product: each warp multiplies its part of a chunk by all the rows of the step, and
// then one warp for each row adds up the parts.
#pragma once

#include <cstdint>
#include <type_traits>

#include "microgpt_cuda/backends/grid/warp_task.cuh"

namespace microgpt::detail::grid {

/// A lane's two rows of a chunk: a gate and its units, or else two outputs.
template <class T>
class Finisher {
 public:
  /// For the outputs from `first` to before `end`. Starts loading the biases.
  __device__ Finisher(const Context<T>& context, const Stage<T>& stage, Which which, int first, int end)
      : sums_(stage.cut.sums[context.lane]),
        is_gated_(which == mlp_up && stage.cut.halves == 2),
        outputs_{first + context.lane, first + context.lane + (is_gated_ ? stage.cut.outputs : warp::size)},
        has_first_(context.has_own_row() && outputs_[0] < end),
        has_second_(has_first_ && (is_gated_ || outputs_[1] < end)) {
    const auto* biases = reinterpret_cast<const Bits*>(stage.bias);
    if (has_first_ && biases != nullptr) biases_[0] = biases[outputs_[0]];
    if (has_second_ && biases != nullptr) biases_[1] = biases[outputs_[1]];
  }

  /// Calls `use(output, product)` for each of its outputs, given a row's `partial` sums.
  template <class Use>
  __device__ void finish(const float* partial, Use use) const {
    if (!has_first_) return;
    use(outputs_[0], product(partial, 0));
    if (has_second_) use(outputs_[1], product(partial, 1));
  }

  /// The same with the hidden units of an MLP.
  template <class Use>
  __device__ void finish(const float* partial, Activation activation, Use use) const {
    if (!has_first_) return;
    const float first = product(partial, 0);
    const float second = computed_now(product(partial, 1));
    use(outputs_[0], activate(activation, first) * (is_gated_ ? second : 1));
    if (has_second_ && !is_gated_) use(outputs_[1], activate(activation, second));
  }

 private:
  using Bits = std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>;

  __device__ float product(const float* partial, int row) const {
    static_assert(worker_warps == 12);
    const auto four = [&](int i) {
      const float4 sums = reinterpret_cast<const float4*>(partial + sums_.first[row])[i];
      const auto own = [&](int j, float sum) { return (sums_.warps[row] >> (4 * i + j) & 1) != 0 ? sum : 0; };
      return (own(0, sums.x) + own(1, sums.y)) + (own(2, sums.z) + own(3, sums.w));
    };
    return (to_float(bit_cast<T>(static_cast<Bits>(biases_[row]))) + four(0)) + (four(1) + four(2));
  }

  LaneSums sums_;
  bool is_gated_;
  int outputs_[2];  // which count on through both halves
  bool has_first_, has_second_;
  std::uint32_t biases_[2] = {0, 0};  // as bits, since converting them would wait for them
};

template <class T>
class Multiplier {
 public:
  __device__ explicit Multiplier(Context<T>& context)
      : context_(context), ring_(context.job.layout.ring, context.header().ring, context.chunk) {}

  /// For the workers of a block that has outputs. Every instruction between the arrival of the input and the
  /// posting of the outputs delays the token, so this calls `await_input()` once all else is ready. That ends
  /// with a barrier. A warp calls `use(output, value)` for each output of its own row.
  template <class Await, class Use>
  __device__ __forceinline__ void multiply(const Stage<T>& stage, Which which, Await await_input, Use use) {
    const Cut& cut = stage.cut;
    const Layout& layout = context_.job.layout;
    const int end = cut.end_output(this_block());
    int first = cut.first_output(this_block());
    int input = 0;
    TileSums sums;
    // Two sets of partial sums take turns, since a chunk is finished while the next is multiplied.
    int set = 0;
#pragma unroll 1
    for (bool is_first = true; is_first || first < end; is_first = false) {
      // A turn for each chunk. An output is finished with the chunk that has the last of its inputs.
      const int next = min(first + cut.chunk_outputs, end);
      const Finisher<T> finisher(context_, stage, which, first, next);
      const WarpTask<T> task(context_, cut, ring_.take(), input);
      input += cut.chunk_inputs;
      const bool finishes = input >= cut.inputs;
      if (is_first) await_input();
      task.multiply(sums);
      if (finishes) {
        float* partial = shared_at<float>(layout.sums) + set;
        task.keep(partial, sums);
        meet();
        partial += context_.own_row() * sums_per_token;
        which == mlp_up ? finisher.finish(partial, context_.plan.activation, use)
                        : finisher.finish(partial, use);
        __syncwarp();  // or the compiler would take what follows to differ between the lanes
        first = next;
        input = 0;
        sums = {};
        set = layout.rows * sums_per_token - set;
      }
      ring_.release();
    }
  }

 private:
  const Context<T>& context_;
  RingTaker ring_;
};

}  // namespace microgpt::detail::grid
