// Streams a block's rows of every product into a ring of shared memory. Their order never changes, so the
// chunks go several ahead of their use, whatever the block is waiting for.
#pragma once

#include "microgpt_cuda/backends/grid/plan.cuh"

namespace microgpt::detail::grid {

/// Each `take` goes with one `next` and one `start`, for the slot that was taken before it.
template <class T>
class Feeder {
 public:
  /// One kind of a chunk's bytes: its weights, or their groups.
  struct Stretch {
    const char* from = nullptr;
    int bytes = 0;
  };

  /// A fill, worked out ahead so that it can start in a few instructions.
  struct Fill {
    int which = 0;
    Stretch weights;
    Stretch groups;
  };

  /// Starts filling all the slots but one. A barrier must follow.
  __device__ explicit Feeder(const Plan<T>& plan)
      : plan_(plan),
        ring_(plan.shared.ring, header().ring),
        output_(plan.cuts[0].first_output(this_block())) {
    __syncthreads();
#pragma unroll 1
    for (int slot = 0; slot < slots_under_way(); ++slot) start(next());
  }

  /// Waits for the oldest chunk, and gives its place in shared memory.
  __device__ int take() { return ring_.take(); }

  /// Waits for the fills that are still under way, which a block must before it ends.
  __device__ void drain() {
    for (int slot = 0; slot < slots_under_way(); ++slot) take();
  }

  /// Moves on by a chunk. After the head it starts over, for the next step.
  /// A barrier comes between the last use of the slot and this.
  __device__ Fill next() {
    if (!Ring::fills(filling_thread)) return {};
    Ring::reclaim();  // here, where the block has yet to wait for its input, it delays nothing
    while (output_ >= plan_.cuts[which()].end_output(this_block())) {
      // A block with no row of any layer must not walk through them all while the others wait for it.
      stage_ = this_block() >= plan_.layer_blocks ? 4 * plan_.layers : which() == head ? 0 : stage_ + 1;
      output_ = plan_.cuts[which()].first_output(this_block());
    }
    const Cut& cut = plan_.cuts[which()];
    const operators::Product<T>& product = plan_.products[which()];
    const int inputs = min(cut.chunk_inputs, cut.inputs - input_);
    const int bands =
        ((min(cut.chunk_outputs, cut.end_output(this_block()) - output_) - 1) >> cut.log2_band_rows) + 1;
    const auto stretch = [&](const void* all, auto bytes) {
      const char* layer = plan_.of_layer(static_cast<const char*>(all), which() == head ? 0 : stage_ >> 2);
      const std::ptrdiff_t band = output_ >> cut.log2_band_rows;
      return Stretch{layer + band * bytes(cut.inputs) + bytes(input_), bands * bytes(inputs)};
    };
    Fill fill{which(), {}, {}};
    if (cut.is_int4<T>()) {
      fill.weights = stretch(product.codes, [](int count) { return weight_bytes(count, 0); });
      fill.groups = stretch(product.groups, [](int count) { return group_bytes(count, 0); });
    } else {
      fill.weights = stretch(product.weights.data, [](int count) { return weight_bytes(count, sizeof(T)); });
    }
    input_ = input_ + inputs < cut.inputs ? input_ + inputs : 0;
    if (input_ == 0) output_ += cut.chunk_outputs;
    return fill;
  }

  __device__ void start(const Fill& fill) {
    if (!Ring::fills(filling_thread)) return;
    const Cut& cut = plan_.cuts[fill.which];
    ring_.fill(cut.halves * (fill.weights.bytes + fill.groups.bytes), [&](auto copy) {
      const auto both_halves = [&](Stretch stretch, int offset, int band_bytes, std::ptrdiff_t half_bytes) {
        copy(offset, stretch.from, stretch.bytes);
        if (cut.halves == 2)
          copy(offset + cut.bands / 2 * band_bytes, stretch.from + half_bytes, stretch.bytes);
      };
      both_halves(fill.weights, 0, cut.band_weight_bytes, cut.half_weight_bytes);
      if (fill.groups.bytes > 0)
        both_halves(fill.groups, cut.bands * cut.band_weight_bytes, cut.band_group_bytes,
                    cut.half_group_bytes);
    });
  }

 private:
  __device__ int which() const { return stage_ == 4 * plan_.layers ? head : stage_ & 3; }

  /// A block of a large grid may have no row of a small model at all.
  __device__ int slots_under_way() const {
    const bool any = this_block() < max(plan_.layer_blocks, plan_.cuts[head].busy_blocks);
    return any ? plan_.shared.ring.slots - 1 : 0;
  }

  const Plan<T>& plan_;
  Ring ring_;
  // Where the next chunk starts.
  int stage_ = 0;  // four for each layer, and then the head
  int output_;
  int input_ = 0;
};

}  // namespace microgpt::detail::grid
