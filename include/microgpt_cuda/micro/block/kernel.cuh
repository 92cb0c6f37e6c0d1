// The persistent kernel for any small model: a block for each stream, and a barrier after each stage.
#pragma once

#include <cstddef>

#include "microgpt_cuda/block/attention.cuh"
#include "microgpt_cuda/block/matmul.cuh"
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/micro/block/layout.hpp"
#include "microgpt_cuda/micro/finish_step.cuh"
#include "microgpt_cuda/micro/load_shared.cuh"
#include "microgpt_cuda/micro/shape.hpp"
#include "microgpt_cuda/warp/embed.cuh"
#include "microgpt_cuda/warp/rmsnorm.cuh"

namespace microgpt::detail {

/// More would hide no more of L2's latency, and every warp pays for each stage's index arithmetic.
inline constexpr int most_block_threads = 512;

/// `pointer` + `offset`, of which the compiler is told that it is as aligned as the layout makes it.
template <class Float>
__device__ Float* aligned_at(Float* pointer, int offset) {
  return pointer + (offset & -BlockLayout::alignment);
}

/// Finds weights in shared memory, or in global memory where they did not fit.
template <bool AllShared>
struct BlockWeights {
  const float* shared;
  const float* global;
  int shared_size;

  /// Those from offset `begin` up to offset `end`.
  __device__ const float* find(int begin, int end) const {
    return (AllShared || end <= shared_size ? shared : global) + begin;
  }

  template <int Lanes, class Rows, class Columns>
  __device__ TiledView<Lanes, Rows, Columns> matrix(int offset, Rows rows, Columns columns) const {
    return {find(offset, offset + static_cast<int>(Tiles<Lanes>::size(rows, columns))), rows, columns};
  }
};

/// From the embedding in `state` to the logits there. The whole block calls it.
template <class Sizes>
__device__ void block_forward(const KernelConfig& config, Sizes sizes, const BlockLayout& layout,
                              BlockWeights<Sizes::all_shared> weights, float* state, int position) {
  const auto [width, heads, head_size, qkv_width, mlp_width, threads] = sizes;
  float* x = aligned_at(state, layout.x);
  float* qkv = aligned_at(state, layout.qkv_out);
  float* attended = aligned_at(state, layout.attended);
  float* hidden = aligned_at(state, layout.hidden);
  const int cache_size = config.context * sizes.cache_stride();
#pragma unroll 1
  for (int layer = 0; layer < config.layers; ++layer) {
    const int start = layer * layout.layer_size;
    float* keys = aligned_at(state, layout.cache) + 2 * layer * cache_size;
    const warp::KvCache<decltype(sizes.heads), decltype(sizes.head_size)> cache{
        keys, keys + cache_size, heads, head_size, sizes.cache_stride()};
    const auto to_qkv = weights.template matrix<lanes_for_width>(start + layout.qkv, qkv_width, width);
    const auto output =
        weights.template matrix<lanes_for_width>(start + layout.attention_output, width, width);
    const auto up = weights.template matrix<lanes_for_width>(start + layout.mlp_up, mlp_width, width);
    const auto down = weights.template matrix<lanes_for_mlp>(start + layout.mlp_down, width, mlp_width);

    block::rmsnorm_matmul(qkv, to_qkv, x, config.norm_epsilon, threads);
    block::attention(attended, qkv, cache, position, threads, state + layout.scores);
    block::matmul(x, output, attended, threads, warp::Accumulate{});
    block::rmsnorm_matmul(hidden, up, x, config.norm_epsilon, threads,
                          warp::Rectify{config.activation == Activation::relu2});
    block::matmul(x, down, hidden, threads, warp::Accumulate{});
  }
  block::matmul(state + layout.logits,
                weights.template matrix<lanes_for_width>(layout.head, config.vocabulary, width), x, threads);
}

/// Does a whole job. Launch a block of `sizes.threads` for each stream, with `layout.shared_bytes()`.
/// `spare_state` has room for each stream's state where shared memory has not, which fixed sizes do not
/// allow.
template <class Sizes>
__global__ void __launch_bounds__(Sizes::fixed ? static_limit<decltype(Sizes::threads)> : most_block_threads,
                                  1) block_kernel(KernelConfig config, Sizes sizes, BlockLayout layout,
                                                  const float* packed, float* spare_state, Job job) {
  int& next_position = *shared_memory<int>();  // the header; negative after the job
  float* shared = shared_memory<float>() + BlockLayout::header_size;
  float* state = Sizes::fixed || layout.shared_state > 0
                     ? shared
                     : spare_state + std::size_t{blockIdx.x} * layout.state_size;
  const BlockWeights<Sizes::all_shared> weights{shared + layout.shared_state, packed, layout.shared_weights};
  for (auto i = static_cast<int>(threadIdx.x); i < layout.logits; i += sizes.threads)
    state[i] = 0;  // the padding
  load_shared(reinterpret_cast<float4*>(shared + layout.shared_state),
              reinterpret_cast<const float4*>(packed), layout.shared_weights / 4);

  // The first warp goes alone from one step's logits to the next step's embedding.
  const bool first_warp = __shfl_sync(warp::all_lanes, warp::index(), 0) == 0;
  const auto row = [&](int offset, int index) {
    return weights.find(offset + index * sizes.width, offset + (index + 1) * sizes.width);
  };
  Cursor cursor = Cursor::at_start(job, static_cast<int>(blockIdx.x));
  while (true) {
    if (first_warp) {
      float* x = aligned_at(state, layout.x);
      warp::embed(x, row(layout.token_embedding, cursor.token),
                  row(layout.position_embedding, cursor.position), sizes.width);
      if (config.embedding_norm) warp::rmsnorm(x, x, sizes.width, config.norm_epsilon);
      if (threadIdx.x == 0) next_position = cursor.done(job) ? -1 : cursor.position;
    }
    __syncthreads();
    const int position = next_position;
    if (position < 0) return;
    block_forward(config, sizes, layout, weights, state, position);
    if (first_warp) finish_step(job, cursor, state + layout.logits, config.vocabulary);
  }
}

}  // namespace microgpt::detail
