// The launch of block/staged_attention.cuh. Where its blocks are too few to fill the GPU, several share the
// positions of the same tokens.
#pragma once

#include <algorithm>
#include <cstddef>

#include "microgpt_cuda/block/staged_attention.cuh"
#include "microgpt_cuda/ops/attention_arguments.cuh"

namespace microgpt::detail {

inline constexpr int resident_staged_blocks = 2;

/// Blocks go by span, then head, then run, then place in the run. Later ones have more work, so they start
/// first, but those from `turn` on start the other way round: a long block then shares its multiprocessor
/// with a short one.
template <int MaxHeadSize, class T, int Tiles>
__global__ void __launch_bounds__(Stage<T, MaxHeadSize, Tiles>::warps* warp::size, resident_staged_blocks)
    staged_flash_kernel(const __grid_constant__ ops::Attention<T> op, int heads, int spans, int turn,
                        float* parts) {
  using Memory = Stage<T, MaxHeadSize, Tiles>;
  const int size = op.cache.head_size;
  const auto start = static_cast<int>(blockIdx.x);
  const int index = start < turn ? static_cast<int>(gridDim.x) - 1 - start : start - turn;
  const int span = index % spans;
  const int head = index / spans % heads;
  const int run = index / spans / heads % op.runs.count;
  await_previous_kernel();
  const int token = op.runs.starts[run] + index / spans / heads / op.runs.count * Memory::tokens;
  const int tokens = min(Memory::tokens, op.runs.starts[run + 1] - token);
  if (tokens <= 0) return;
  const auto rows =
      staged_attention<MaxHeadSize, T>({op.queries.row(token) + head * size, tokens, size, op.queries.stride},
                                       cached_head(op, token, head, heads), {op.positions[token], op.window},
                                       op.scale, *shared_memory<Memory>(), {span, spans});
  if (spans == 1) return rows.store({op.out.row(token) + head * size, tokens, size, op.out.stride});
  const int part = warp::attention_part_size(size);
  rows.store_parts(
      {parts + ((token * heads + head) * spans + span) * part, tokens, size, heads * spans * part});
}

/// How the staged kernel would take an `op`.
template <int MaxHeadSize, class T, int Tiles = most_staged_tiles(MaxHeadSize)>
class StagedPlan {
  using Memory = Stage<T, MaxHeadSize, Tiles>;
  static_assert(sizeof(Memory) <= 99 * 1024, "the most that sm_86, sm_89 and sm_120 give a block");

 public:
  static constexpr int most_spans = 16;

  /// `parts` has `workspace_bytes`, or is null.
  StagedPlan(const ops::Attention<T>& op, float* parts)
      : op_(op),
        parts_(parts),
        heads_(op.queries.columns / op.cache.head_size),
        blocks_(pieces(op.queries.rows, Memory::tokens) * heads_) {
    // A shorter one is done before a second kernel could start.
    constexpr int shortest_span = 4 * Memory::step;
    if (parts == nullptr || fills_the_gpu()) return;
    spans_ = std::clamp(
        std::min(resident_staged_blocks * multiprocessors() / blocks_, most_seen(op) / shortest_span), 1,
        most_spans);
  }

  static std::size_t workspace_bytes() {
    return sizeof(float) * warp::attention_part_size(MaxHeadSize) * Memory::tokens * resident_staged_blocks *
           multiprocessors();
  }

  bool is_possible() const {
    constexpr int longest_stride = 1 << 26;  // so that places in a tile fit an int
    return op_.runs.starts != nullptr && op_.scale > 0 &&
           std::max(op_.queries.stride, op_.cache.keys.columns) <= longest_stride &&
           static_cast<int>(sizeof(Memory)) <= current_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  }

  /// Whether it beats the kernels that give each warp a tile of its own.
  bool is_worthwhile() const {
    return is_possible() && op_.context > short_context && op_.runs.longest >= Memory::tokens &&
           fills_the_gpu();
  }

  bool leaves_multiprocessors_idle() const { return spans_ == 1 && blocks_ < multiprocessors(); }

  MICROGPT_LOCAL void launch(const ops::Context& context) const {
    const int blocks = op_.runs.count * pieces(op_.runs.longest, Memory::tokens) * heads_ * spans_;
    // Only where all run at once. The drivers' last run is mostly empty, and its blocks leave at once.
    const int first_wave = multiprocessors() + heads_ * spans_;
    const int turn = blocks <= first_wave + multiprocessors() ? first_wave : blocks;
    launch_in(context, staged_flash_kernel<MaxHeadSize, T, Tiles>,
              {blocks, Memory::warps * warp::size, sizeof(Memory)}, op_, heads_, spans_, turn, parts_);
    if (spans_ > 1) launch_merge<most_spans>(op_, spans_, Memory::step, parts_, context);
  }

 private:
  bool fills_the_gpu() const { return 2 * blocks_ * spans_ >= multiprocessors(); }

  const ops::Attention<T>& op_;
  float* parts_;
  int heads_;
  int blocks_;  // if the runs are long
  int spans_ = 1;
};

}  // namespace microgpt::detail
