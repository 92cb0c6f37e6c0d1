// The last warps of a block stream the block's rows of every product into the ring. Their order never
// changes, so the chunks go ahead of their use, into later stages and layers, whatever the workers are
// waiting for.
#pragma once

#include <climits>

#include "microgpt_cuda/backends/grid/block.cuh"
#include "microgpt_cuda/core/cycles.cuh"

namespace microgpt::detail::grid {

/// For one step. It leaves nothing but the context's `chunk`, so it takes none of the workers' registers.
template <class T>
class Feeder {
 public:
  /// Feeds the rest of a step, and the first chunk of the next. No more is sure to fit before the workers go
  /// on, and between two steps they need these warps.
  __device__ static void feed_step(Context<T>& context) {
    // Twice, since one lane's instructions bound how fast bulk copies start, and these are fewer with
    // constants.
    if (PhaseBarrier::has_bulk_copies && context.plan.copies == Copies::bulk) {
      Feeder(context, Copies::bulk, {0, 1}).feed_stages();
    } else {
      const Copies copies = context.plan.copies == Copies::async ? Copies::async : Copies::plain;
      Feeder(context, copies, {context.warp - worker_warps, block::warps() - worker_warps}).feed_stages();
    }
  }

  /// After the last step: waits for the chunk that went ahead. A block must not end during a copy.
  __device__ static void drain(const Context<T>& context) {
    if (has_first_stage(context.plan)) Ring::await(context.header().ring.filled, context.chunk);
  }

 private:
  __device__ Feeder(Context<T>& context, Copies copies, Share warps)
      : context_(context),
        plan_(context.plan),
        ring_(context.job.layout.ring, context.header().ring, copies, warps, context.chunk) {}

  __device__ __forceinline__ void feed_stages() {
    const bool is_ahead = context_.chunk > 0 && has_first_stage(plan_);
    if (is_ahead) ring_.adopt(plan_.stages[0].cut.chunk_bytes);
    const bool asks = conducts() && block::thread() == worker_threads;
    int cancelled = 0;
#pragma unroll 1
    for (int index = 0; index <= plan_.stage_count; ++index) {
      const bool is_next_step = index == plan_.stage_count;
      if (this_block() == plan_.delay.block && index % 2 == 1 && !is_next_step) spin(plan_.delay.cycles);
      const bool is_head = index == plan_.stage_count - 1;
      // The host's memory is far away, but the answer is not needed until the head is done.
      if (is_head && asks) cancelled = plan_.signals->cancelled;
      ring_.policy = streaming_policy(is_head ? plan_.cached_share_of_head : 0);
      ring_.pace = is_head ? 0 : plan_.paces[context_.rows - 1];
      context_.chunk = ring_.next();
      feed(plan_.stages[is_next_step ? 0 : index], index == 0 && is_ahead ? 1 : 0,
           is_next_step ? 1 : INT_MAX);
    }
    if (asks) context_.header().cancelled = cancelled != 0;
    context_.round += plan_.stage_count / 4;
  }

  __device__ static bool has_first_stage(const Plan<T>& plan) { return plan.stages[0].cut.has(this_block()); }

  /// The block's chunks of a stage, from number `first` to before `end`.
  __device__ __forceinline__ void feed(const Stage<T>& stage, int first, int end) {
    const Cut cut = stage.cut;
    const char* weights = stage.weights;
    const char* scales = stage.scales;
    const int end_output = cut.end_output(this_block());
    int chunk = 0;
#pragma unroll 1
    for (int output = cut.first_output(this_block()); output < end_output; output += cut.chunk_outputs) {
      const int outputs = min(cut.chunk_outputs, end_output - output);
#pragma unroll 1
      for (int part = 0; part * cut.chunk_inputs < cut.inputs; ++part, ++chunk) {
        if (chunk < first) continue;
        if (chunk == end) return;
        ring_.open(cut.chunk_bytes);
        copy(cut, cut.weights, weights, output, outputs, part);
        if (cut.format != Format::dense) copy(cut, cut.scales, scales, output, outputs, part);
        ring_.close();
      }
    }
  }

  /// One `part` of the inputs of some outputs, from each half of a matrix's weights or scales.
  __device__ void copy(const Cut& cut, const Route& route, const char* matrix, int output, int outputs,
                       int part) {
    const auto bands_in = [&](int rows) { return ((rows - 1) >> cut.log2_band_rows) + 1; };
    const int skipped = part * route.in_chunk;
    const int bytes = min(route.in_chunk, route.whole_band - skipped);
#pragma unroll 1
    for (int half = 0; half < cut.halves; ++half) {
      const std::ptrdiff_t band = (half * cut.outputs + output) >> cut.log2_band_rows;
      ring_.copy({matrix + band * route.whole_band + skipped, route.whole_band,
                  route.offset + half * bands_in(cut.chunk_outputs) * route.pitch, route.pitch, bytes,
                  bands_in(outputs)});
    }
  }

  Context<T>& context_;
  const Plan<T>& plan_;
  RingFiller ring_;
};

}  // namespace microgpt::detail::grid
