// A block's share of every product of a step. The order of its chunks never changes, so they stream into a
// ring of shared memory, several ahead, whatever the block is waiting for.
#pragma once

#include "microgpt_cuda/drivers/grid/plan.cuh"
#include "microgpt_cuda/warp/row_products.cuh"

namespace microgpt::detail::grid {

template <class T>
class Multiplier {
 public:
  /// A thread's part in a product, ready for the moment that the input is there.
  struct Ready {
    int slot;      ///< where the first chunk is in shared memory, or 0 for a block with no rows
    int bands[2];  ///< where in a slot its warp's pair of rows lies, or its 4-bit band and that band's groups
    Share share;   ///< of the inputs; the count is 0 for a warp with no task
    int partial_sum;  ///< where the warp's first goes, among [rows of both halves, sharers]
    int end;          ///< of the block's outputs
    /// The bits of its output's, and of the second half's. Converting them would wait for them.
    std::uint32_t biases[2];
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

  /// For the next matrix, which is `which`.
  __device__ Ready prepare(Which which, int layer) {
    const Cut& cut = plan_.cuts[which];
    const int task = warp::index() >> cut.log2_sharers;
    const int sharer = warp::index() - (task << cut.log2_sharers);
    const bool int4 = sizeof(T) == 2 && cut.element_bytes == 0;
    const int row = int4 ? task * Int4Shape::tile_rows + 2 * warp::quad() : 2 * task;
    const int second = int4 ? cut.bands * cut.band_weight_bytes + task * cut.band_group_bytes
                            : min(row + 1, cut.bands - 1) * cut.band_weight_bytes;
    Ready ready{this_block() < cut.busy_blocks ? ring_.take() : 0,
                {computed_now((int4 ? task : row) * cut.band_weight_bytes), computed_now(second)},
                {computed_now(sharer), computed_now(task < cut.tasks ? 1 << cut.log2_sharers : 0)},
                computed_now((row << cut.log2_sharers) + sharer),
                computed_now(cut.end_output(this_block())),
                {0, 0}};
    if (from_last() < cut.chunk_outputs)
      load_biases(ready, which, layer, cut.first_output(this_block()) + from_last());
    return ready;
  }

  /// Multiplies the block's input by its rows of that matrix. Calls `finish(output, product, second_half's)`
  /// in one of the last threads for each. It needs a barrier after the input is written, and is done with the
  /// input on return.
  template <class Finish>
  __device__ void multiply(Which which, int layer, Ready ready, Finish finish) {
    if (ready.slot == 0) return;
    const Cut& cut = plan_.cuts[which];
    int input = 0;
    float2 totals{0, 0};
#pragma unroll 1
    for (int first = cut.first_output(this_block());; ready.slot = ring_.take()) {
      float* partial_sums = header().partial_sums[turn_ ^= 1];
      if (ready.share.count > 0) multiply_task(cut, ready, input, partial_sums + ready.partial_sum);
      const int output = first + from_last();
      const bool finishes = from_last() < cut.chunk_outputs && output < ready.end;
      input = input + cut.chunk_inputs < cut.inputs ? input + cut.chunk_inputs : 0;
      if (input == 0) first += cut.chunk_outputs;
      __syncthreads();

      if (finishes) {
        totals.x += add_up(partial_sums, from_last(), cut);
        if (cut.halves == 2) totals.y += add_up(partial_sums, cut.chunk_outputs + from_last(), cut);
        if (input == 0) {
          finish(output, totals.x + bias(ready, 0), totals.y + bias(ready, 1));
          totals = {0, 0};
          if (first < ready.end) load_biases(ready, which, layer, first + from_last());
        }
      }
      fill();
      if (first >= ready.end) return;
    }
  }

 private:
  using Bits = std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>;

  /// A block of a large grid may have no row of a small model at all.
  __device__ int slots_in_use() const {
    bool any = false;
    for (const Cut& cut : plan_.cuts) any = any || this_block() < cut.busy_blocks;
    return any ? plan_.shared.ring.slots : 0;
  }

  __device__ void load_biases(Ready& ready, Which which, int layer, int output) const {
    const Cut& cut = plan_.cuts[which];
    const auto* biases = reinterpret_cast<const Bits*>(plan_.of_layer(plan_.products[which].bias, layer));
    if (biases == nullptr || output >= cut.outputs) return;
    ready.biases[0] = biases[output];
    if (cut.halves == 2) ready.biases[1] = biases[cut.outputs + output];
  }

  __device__ static float bias(const Ready& ready, int half) {
    return to_float(bit_cast<T>(static_cast<Bits>(ready.biases[half])));
  }

  /// After the head it starts over, for the next step.
  __device__ void fill() {
    if (!block::Ring::fills(filling_thread)) return;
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

  /// A row that the chunk lacks gets nonsense, which no thread reads.
  __device__ void multiply_task(const Cut& cut, const Ready& ready, int input, float* partial_sum) const {
    const T* x = shared_at<T>(plan_.shared.input) + input;
    const int inputs = min(cut.chunk_inputs, cut.inputs - input);
    const auto keep = [&](float2 products) {
      partial_sum[0] = products.x;
      partial_sum[ready.share.count] = products.y;
    };
    if constexpr (sizeof(T) == 2) {
      if (cut.element_bytes == 0) {
        const auto words = [&](int i) { return shared_at<std::uint32_t>(ready.slot + ready.bands[i]); };
        const float2 products = dot_band(words(0), words(1), x, inputs, ready.share);
        if (warp::lane<warp::quad_size>() == 0) keep(products);
        return;
      }
    }
    const auto row = [&](int i) { return shared_at<T>(ready.slot + ready.bands[i]); };
    const float2 products = dot_pair(row(0), row(1), x, inputs, ready.share);
    if (warp::lane() == 0) keep(products);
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
