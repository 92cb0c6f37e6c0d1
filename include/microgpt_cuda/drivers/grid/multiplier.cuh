// A block's share of every product of a step. The order of its chunks never changes, so they stream into a
// ring of shared memory, several ahead, whatever the block is waiting for.
#pragma once

#include "microgpt_cuda/drivers/grid/plan.cuh"
#include "microgpt_cuda/warp/row_products.cuh"

namespace microgpt::detail::grid {

template <class T>
class Multiplier {
 public:
  /// An output's bias, and in a gated matrix that of its second half.
  struct Biases {
    T first = {};
    T second = {};
  };

  /// Starts the first fills, and ends with a barrier.
  __device__ explicit Multiplier(const Plan<T>& plan)
      : plan_(plan),
        ring_(plan.shared.ring, header().ring),
        ahead_{0, plan.cuts[0].first_output(this_block()), 0} {
    __syncthreads();
#pragma unroll 1
    for (int slot = 0; slot < slots_in_use(); ++slot) fill();
    __syncthreads();
  }

  /// Waits for the fills that are still under way, which a block must before it ends.
  __device__ void drain() {
    for (int slot = 0; slot < slots_in_use(); ++slot) ring_.take();
  }

  /// Asks for this thread's biases in the block's first chunk, which then arrive during the wait for the
  /// input.
  __device__ Biases load_biases(Which which, int layer) const {
    if (from_last() >= most_chunk_outputs) return {};
    return load_biases(which, layer, plan_.cuts[which].first_output(this_block()) + from_last());
  }

  /// Multiplies the block's input by its rows of the next matrix, which is `which`. Calls `finish(output,
  /// product, second_half's)` in one of the last threads for each. It needs a barrier after the input is
  /// written, and is done with the input on return.
  template <class Finish>
  __device__ void multiply(Which which, int layer, Biases biases, Finish finish) {
    const Cut& cut = plan_.cuts[which];
    const int end = cut.end_output(this_block());
    int input = 0;
    float2 totals{0, 0};
#pragma unroll 1
    for (int first = cut.first_output(this_block()); first < end;) {
      float* partial_sums = header().partial_sums[turn_ ^= 1];
      multiply_chunk(cut, input, ring_.take(), partial_sums);
      input += cut.chunk_inputs;
      const int output = first + from_last();
      const bool finishes = from_last() < cut.chunk_outputs && output < end;
      if (input >= cut.inputs) {
        input = 0;
        first += cut.chunk_outputs;
      }
      __syncthreads();

      if (finishes) {
        totals.x += add_up(partial_sums, from_last(), cut);
        if (cut.halves == 2) totals.y += add_up(partial_sums, cut.chunk_outputs + from_last(), cut);
      }
      if (finishes && input == 0) {
        finish(output, totals.x + to_float(biases.first), totals.y + to_float(biases.second));
        totals = {0, 0};
        if (first < end) biases = load_biases(which, layer, first + from_last());
      }
      fill();
    }
  }

 private:
  /// In a warp that finishes no output.
  static constexpr int filler = block_threads - most_chunk_outputs - warp::size;

  /// A block of a large grid may have no row of a small model at all.
  __device__ int slots_in_use() const {
    bool any = false;
    for (const Cut& cut : plan_.cuts) any = any || this_block() < cut.busy_blocks;
    return any ? plan_.shared.ring.slots : 0;
  }

  __device__ Biases load_biases(Which which, int layer, int output) const {
    const Cut& cut = plan_.cuts[which];
    const T* bias = plan_.of_layer(plan_.products[which].bias, layer);
    if (bias == nullptr || output >= cut.outputs) return {};
    return {bias[output], bias[(cut.halves - 1) * cut.outputs + output]};
  }

  /// After the head it starts over, for the next step.
  __device__ void fill() {
    if (!block::Ring::fills(filler)) return;
    const auto which = [&] { return ahead_.stage == 4 * plan_.layers ? head : ahead_.stage & 3; };
    while (ahead_.output >= plan_.cuts[which()].end_output(this_block())) {
      ahead_.stage = which() == head ? 0 : ahead_.stage + 1;
      ahead_.output = plan_.cuts[which()].first_output(this_block());
    }
    const Cut& cut = plan_.cuts[which()];
    const general::Product<T>& product = plan_.products[which()];
    const int layer = which() == head ? 0 : ahead_.stage >> 2;
    const int inputs = min(cut.chunk_inputs, cut.inputs - ahead_.input);
    const int bands =
        ((min(cut.chunk_outputs, cut.end_output(this_block()) - ahead_.output) - 1) >> cut.log2_band_rows) +
        1;
    const int element = cut.element_bytes;
    ring_.fill(
        cut.halves * bands * (weight_bytes(inputs, element) + group_bytes(inputs, element)), [&](auto copy) {
#pragma unroll 1
          for (int half = 0; half < cut.halves; ++half) {
            const std::ptrdiff_t band = (half * cut.outputs + ahead_.output) >> cut.log2_band_rows;
            const int place = half * cut.chunk_outputs >> cut.log2_band_rows;
            const auto copy_bands = [&](int offset, const void* all, auto bytes) {
              const char* from =
                  plan_.of_layer(static_cast<const char*>(all), layer) + band * bytes(cut.inputs);
              copy(offset, from + bytes(ahead_.input), bands * bytes(inputs));
            };
            copy_bands(place * cut.band_weight_bytes,
                       element == 0 ? static_cast<const void*>(product.int4.codes) : product.weights.data,
                       [&](int count) { return weight_bytes(count, element); });
            if (element == 0)
              copy_bands(cut.bands * cut.band_weight_bytes + place * cut.band_group_bytes,
                         product.int4.groups, [](int count) { return group_bytes(count, 0); });
          }
        });
    ahead_.input = ahead_.input + inputs < cut.inputs ? ahead_.input + inputs : 0;
    if (ahead_.input == 0) ahead_.output += cut.chunk_outputs;
  }

  /// `partial_sums` gets [rows of both halves, sharers]. A row that the chunk lacks gets nonsense.
  __device__ void multiply_chunk(const Cut& cut, int input, const char* slot, float* partial_sums) const {
    const T* x = shared_at<T>(plan_.shared.input) + input;
    const int inputs = min(cut.chunk_inputs, cut.inputs - input);
    const Share share{warp::index() & ((1 << cut.log2_sharers) - 1), 1 << cut.log2_sharers};
    const auto keep = [&](int row, float2 products) {
      partial_sums[(row << cut.log2_sharers) + share.index] = products.x;
      partial_sums[((row + 1) << cut.log2_sharers) + share.index] = products.y;
    };
#pragma unroll 1
    for (int task = warp::index() >> cut.log2_sharers; task < cut.tasks;
         task += block_warps >> cut.log2_sharers) {
      const auto band = [&](int index) { return slot + index * cut.band_weight_bytes; };
      if constexpr (sizeof(T) == 2) {
        if (cut.element_bytes == 0) {
          const auto* groups =
              reinterpret_cast<const std::uint32_t*>(band(cut.bands) + task * cut.band_group_bytes);
          const float2 products =
              warp::dot_band(reinterpret_cast<const std::uint32_t*>(band(task)), groups, x, inputs, share);
          if (warp::lane<warp::quad_size>() == 0)
            keep(task * Int4Shape::tile_rows + 2 * warp::quad(), products);
          continue;
        }
      }
      const float2 products = warp::dot_pair(
          reinterpret_cast<const T*>(band(2 * task)),
          reinterpret_cast<const T*>(band(min(2 * task + 1, cut.bands - 1))), x, inputs, share);
      if (warp::lane() == 0) keep(2 * task, products);
    }
  }

  __device__ static float add_up(const float* partial_sums, int row, const Cut& cut) {
    const float* mine = partial_sums + (row << cut.log2_sharers);
    if (cut.log2_sharers < 2) return cut.log2_sharers == 0 ? mine[0] : mine[0] + mine[1];
    float total = 0;
#pragma unroll 1
    for (int i = 0; i < 1 << cut.log2_sharers; i += 4) {
      const float4 four = *reinterpret_cast<const float4*>(mine + i);
      total += (four.x + four.y) + (four.z + four.w);
    }
    return total;
  }

  const Plan<T>& plan_;
  block::Ring ring_;
  int turn_ = 0;
  /// The next fill.
  struct {
    int stage;  ///< four for each layer, and then the head
    int output;
    int input;
  } ahead_;
};

}  // namespace microgpt::detail::grid
