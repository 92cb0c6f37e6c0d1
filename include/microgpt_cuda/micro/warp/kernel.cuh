// The persistent kernel to read first. One warp loads the weights into shared memory once, and then makes
// the calls of naive/step.cuh, one for one, in a loop. Where that file has a launch, this one has a
// __syncwarp() at the end of a function.
#pragma once

#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/micro/finish_step.cuh"
#include "microgpt_cuda/micro/load_shared.cuh"
#include "microgpt_cuda/micro/shape.hpp"
#include "microgpt_cuda/micro/warp/weights.hpp"
#include "microgpt_cuda/warp/attention.cuh"
#include "microgpt_cuda/warp/embed.cuh"
#include "microgpt_cuda/warp/matmul.cuh"
#include "microgpt_cuda/warp/rmsnorm.cuh"

namespace microgpt::detail {

/// One stream's KV cache and the vectors of the step in progress.
template <class Shape>
struct WarpState {
  alignas(16) float keys[Shape::layers][Shape::context * Shape::width];
  alignas(16) float values[Shape::layers][Shape::context * Shape::width];
  alignas(16) float x[Shape::width];  // the residual stream
  alignas(16) float normed[Shape::width];
  alignas(16) float qkv[3 * Shape::width];
  alignas(16) float scores[Shape::heads * Shape::context];
  alignas(16) float attended[Shape::width];
  alignas(16) float hidden[Shape::mlp_width];
  alignas(16) float logits[Shape::vocabulary];
};

/// Feeds `token` at `position`, and leaves the next token's logits in `state.logits`.
template <class Shape>
__device__ void warp_forward(const KernelConfig& config, const WarpWeights<Shape>& weights,
                             WarpState<Shape>& state, int token, int position) {
  constexpr Fixed<Shape::width> width;
  constexpr int lanes_per_long_row = warp::size / warp::lanes_for(Shape::width);
  auto& [keys, values, x, normed, qkv, scores, attended, hidden, logits] = state;

  warp::embed(x, weights.token_embedding.view().row(token), weights.position_embedding.view().row(position),
              width);
  if (config.embedding_norm) warp::rmsnorm(x, x, width, config.norm_epsilon);
  for (int index = 0; index < Shape::layers; ++index) {
    const auto& layer = weights.layers[index];
    const warp::KvCache<Fixed<Shape::heads>, Fixed<Shape::head_size>> cache{
        keys[index], values[index], {}, {}, width};
    warp::rmsnorm(normed, x, width, config.norm_epsilon);
    warp::matmul(qkv, layer.qkv.view(), normed);
    warp::append(cache, position, &qkv[width], &qkv[2 * width]);
    warp::attention(attended, qkv, cache, AtMost<Shape::context>{position + 1}, scores);
    warp::matmul(x, layer.attention_output.view(), attended, warp::Accumulate{});
    warp::rmsnorm(normed, x, width, config.norm_epsilon);
    warp::matmul(hidden, layer.mlp_up.view(), normed, warp::Rectify{config.activation == Activation::relu2});
    warp::matmul<lanes_per_long_row>(x, layer.mlp_down.view(), hidden, warp::Accumulate{});
  }
  warp::matmul(logits, weights.head.view(), x);
}

template <class Shape>
struct WarpMemory {
  WarpWeights<Shape> weights;
  WarpState<Shape> state;
};

/// Does a whole job. Launch a block of one warp for each stream, with a `WarpMemory` of shared memory.
template <class Shape>
__global__ void __launch_bounds__(warp::size, 1)
    warp_kernel(KernelConfig config, const WarpWeights<Shape>* model, Job job) {
  auto& [weights, state] = *shared_memory<WarpMemory<Shape>>();
  load_shared(&weights, model);
  for (Cursor cursor = Cursor::at_start(job, static_cast<int>(blockIdx.x)); !cursor.done(job);) {
    warp_forward(config, weights, state, cursor.token, cursor.position);
    finish_step(job, cursor, state.logits, AtMost<Shape::vocabulary>{config.vocabulary});
  }
}

}  // namespace microgpt::detail
