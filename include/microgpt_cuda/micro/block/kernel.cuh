// The persistent kernel for any small model: a block for each stream, and a barrier after each stage.
#pragma once

#include <cstddef>

#include "microgpt_cuda/block/attention.cuh"
#include "microgpt_cuda/block/matmul.cuh"
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/micro/block/weights.cuh"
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

/// From the embedding in `state` to the logits there. The whole block calls it.
///
/// Weights depend on no token, so as soon as a matrix has been used, the next layer's is asked for. `tiles`
/// are the first layer's, and are so again on return.
template <class Sizes, class Layer>
__device__ void block_forward(const KernelConfig& config, const BlockWeights<Sizes>& weights, Layer& tiles,
                              float* state, int position) {
  const Sizes sizes = weights.sizes;
  const BlockLayout& layout = weights.layout;
  float* x = aligned_at(state, layout.x);
  float* qkv = aligned_at(state, layout.qkv_out);
  float* attended = aligned_at(state, layout.attended);
  float* hidden = aligned_at(state, layout.hidden);
  const int cache_size = config.context * sizes.cache_stride();
#pragma unroll 1
  for (int layer = 0; layer < config.layers; ++layer) {
    float* keys = aligned_at(state, layout.cache) + 2 * layer * cache_size;
    const auto attend = [&](auto heads, auto head_size) {
      const warp::KvCache<decltype(heads), decltype(head_size)> cache{keys, keys + cache_size, heads,
                                                                      head_size, sizes.cache_stride()};
      block::attention(attended, qkv, cache, position, sizes.threads, state + layout.scores);
    };

    const int next = layer + 1 < config.layers ? layer + 1 : 0;
    rmsnorm_tiles_matmul(qkv, tiles.qkv, x, config.norm_epsilon);
    tiles.qkv = weights.qkv(next);
    sizes.with_heads(attend);
    tiles_matmul(x, tiles.attention_output, attended, warp::Accumulate{});
    tiles.attention_output = weights.attention_output(next);
    rmsnorm_tiles_matmul(hidden, tiles.mlp_up, x, config.norm_epsilon,
                         warp::Rectify{config.activation == Activation::relu2});
    tiles.mlp_up = weights.mlp_up(next);
    tiles_matmul(x, tiles.mlp_down, hidden, warp::Accumulate{});
    tiles.mlp_down = weights.mlp_down(next);
  }
  tiles_matmul(state + layout.logits, weights.head(config.vocabulary), x);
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
  const BlockWeights<Sizes> weights{sizes, layout, shared + layout.shared_state, packed};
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
  auto tiles = weights.first_layer();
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
    block_forward(config, weights, tiles, state, position);
    if (first_warp) finish_step(job, cursor, state + layout.logits, config.vocabulary);
  }
}

}  // namespace microgpt::detail
