// A block's share of a product. Every instruction between the arrival of the input and the posting of the
// outputs delays the token, so all that does not need the input is done before the wait for it.
#pragma once

#include "microgpt_cuda/backends/grid/feeder.cuh"
#include "microgpt_cuda/backends/grid/task.cuh"

namespace microgpt::detail::grid {

template <class T>
class Multiplier {
 public:
  /// Ends with a barrier.
  __device__ explicit Multiplier(const Plan<T>& plan) : plan_(plan), feeder_(plan) {
    Task<T>::assign(plan);
    __syncthreads();
  }

  __device__ void end() { feeder_.drain(); }

  /// Multiplies the block's input by its rows of the next matrix, which is `which`. `await_input()` writes
  /// the input and ends with a barrier. `finish(output, product, second_half's)` is called in one of the last
  /// threads for each output. It is done with the input on return.
  template <class Await, class Finish>
  __device__ void multiply(Which which, int layer, Await await_input, Finish finish) {
    const Cut& cut = plan_.cuts[which];
    const bool busy = this_block() < cut.busy_blocks;
    const int end = cut.end_output(this_block());
    int first = cut.first_output(this_block());
    int input = 0;
    float2 totals{0, 0};
#pragma unroll 1
    for (bool waits = true; waits || first < end; waits = false) {
      const int output = first + from_last();
      Finisher finisher;
      if (from_last() < cut.chunk_outputs && output < end) finisher = finisher_of(which, layer, output);
      const typename Feeder<T>::Fill fill = busy ? feeder_.next() : typename Feeder<T>::Fill{};
      float* partial_sums = header().partial_sums[turn_ ^= 1];
      const int inputs = min(cut.chunk_inputs, cut.inputs - input);
      const Task<T> task(cut, header().assignments[which][warp::index()], busy ? feeder_.take() : 0,
                         plan_.shared.input + input * sizeof(T), inputs, partial_sums);
      input = computed_now(input + inputs < cut.inputs ? input + inputs : 0);
      first = computed_now(input == 0 ? first + cut.chunk_outputs : first);

      if (waits) await_input();
      // A fill slows the hand-overs that it meets, and the next is furthest off now.
      if (busy) feeder_.start(fill);
      task.multiply();
      __syncthreads();
      if (finisher.sharers == 0) continue;
      const float* mine = partial_sums + from_last() * finisher.sharers;
      totals.x += add_up(mine, finisher.sharers);
      if (finisher.second_half > 0) totals.y += add_up(mine + finisher.second_half, finisher.sharers);
      if (input > 0) continue;
      finish(output, totals.x + finisher.bias(0), totals.y + finisher.bias(1));
      totals = {0, 0};
    }
  }

 private:
  using Bits = std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>;

  /// What a thread needs in order to finish an output.
  struct Finisher {
    int sharers = 0;                   ///< 0 for a thread with no output
    int second_half = 0;               ///< how far on its partial sums are, or 0 for none
    std::uint32_t biases[2] = {0, 0};  ///< of the two halves, as bits: converting them would wait for them

    __device__ float bias(int half) const { return to_float(bit_cast<T>(static_cast<Bits>(biases[half]))); }
  };

  __device__ Finisher finisher_of(Which which, int layer, int output) const {
    const Cut& cut = plan_.cuts[which];
    const auto* biases = reinterpret_cast<const Bits*>(plan_.of_layer(plan_.products[which].bias, layer));
    Finisher finisher{1 << cut.log2_sharers, cut.halves == 2 ? cut.chunk_outputs << cut.log2_sharers : 0};
    if (biases != nullptr) finisher.biases[0] = biases[output];
    if (biases != nullptr && cut.halves == 2) finisher.biases[1] = biases[cut.outputs + output];
    return finisher;
  }

  /// `count` is a power of two.
  __device__ static float add_up(const float* sums, int count) {
    float total = (sums[0] + (count > 1 ? sums[1] : 0)) + (count > 2 ? sums[2] + sums[3] : 0);
#pragma unroll 1
    for (int i = 4; i < count; i += 4) {
      const float4 four = *reinterpret_cast<const float4*>(sums + i);
      total += (four.x + four.y) + (four.z + four.w);
    }
    return total;
  }

  const Plan<T>& plan_;
  Feeder<T> feeder_;
  int turn_ = 0;
};

}  // namespace microgpt::detail::grid
