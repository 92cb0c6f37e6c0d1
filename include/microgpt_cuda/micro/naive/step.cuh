// A decoding step as one launch for each operation. warp/kernel.cuh makes the same calls in the
// same order inside one launch: read the two side by side.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/micro/naive/kernels.cuh"
#include "microgpt_cuda/model/weights.hpp"

namespace microgpt::detail::naive {

/// A model of any shape and one stream's state, all in global memory.
class MICROGPT_LOCAL Step {
 public:
  Step(const Config& config, const Weights& weights, cudaStream_t stream) : config_(config) {
    load_kernel(begin_kernel<>);
    const auto place = [&](const Tensor& tensor) {
      const Matrix matrix = tensor.matrix();
      const float* data = storage_.emplace_back(upload(matrix.values, stream)).data();
      return MatrixView<>{data, matrix.rows, matrix.columns, matrix.columns};
    };
    const auto allocate = [&](std::size_t rows, int columns) {
      return storage_.emplace_back(rows * columns).data();
    };

    token_embedding_ = place(weights.token_embedding);
    position_embedding_ = place(weights.position_embedding);
    head_ = config_.tied_head ? token_embedding_ : place(weights.own_head);
    for (const LayerWeights& layer : weights.layers) {
      const warp::KvCache<> cache{allocate(config_.context, config_.width),
                                  allocate(config_.context, config_.width), config_.heads,
                                  config_.head_size(), config_.width};
      layers_.push_back({place(layer.qkv), place(layer.attention_output), place(layer.mlp_up),
                         place(layer.mlp_down), cache});
    }
    x_ = allocate(1, config_.width);
    normed_ = allocate(1, config_.width);
    qkv_ = allocate(3, config_.width);
    scores_ = allocate(config_.heads, config_.context);
    attended_ = allocate(1, config_.width);
    hidden_ = allocate(1, config_.mlp_width);
    logits_ = allocate(1, config_.vocabulary);
  }

  /// Steps that take some tens of milliseconds: launches bound a small model, and its weights a large one.
  static std::int64_t steps_per_job(const Config& config) {
    return std::min<std::int64_t>(2048 / config.layers, (1 << 30) / config.parameters());
  }

  /// Does `job` with a wait for each token, unless `go_on`, if there is one, says no.
  void run(const Job& job, cudaStream_t stream, const std::function<bool()>& go_on = {}) {
    begin(job, stream);
    for (Cursor cursor; !cursor.done(job) && (!go_on || go_on()); cursor = read_cursor(stream))
      enqueue(stream);
  }

  /// Enqueues putting the stream at the start of `job`.
  void begin(const Job& job, cudaStream_t stream) {
    launch(begin_kernel<>, {1, 1, 0, stream}, progress_.data(), job);
  }

  /// Enqueues one step. Its launches depend on neither the job nor the position.
  /// `overlap` is as in Grid. With `report`, the step sends its token and position to the host.
  void enqueue(cudaStream_t stream, bool overlap = false, bool report = true) {
    const Grid one_warp{1, warp::size, 0, stream, overlap};
    const Cursor* cursor = &progress_.data()->cursor;
    const auto rmsnorm = [&](float* out, const float* x) {
      launch(rmsnorm_kernel<>, one_warp, out, x, config_.width, config_.norm_epsilon);
    };
    const auto matmul = [&](float* out, MatrixView<> matrix, const float* x, auto store) {
      const Grid grid{pieces(matrix.rows, rows_per_block), warp::size, 0, stream, overlap};
      launch(matmul_kernel<decltype(store)>, grid, out, matrix, x, store);
    };

    launch(embed_kernel<>, one_warp, x_, token_embedding_, position_embedding_, cursor);
    if (config_.embedding_norm) rmsnorm(x_, x_);
    for (const Layer& layer : layers_) {
      rmsnorm(normed_, x_);
      matmul(qkv_, layer.qkv, normed_, warp::Assign{});
      launch(attention_kernel<>, one_warp, attended_, qkv_, layer.cache, scores_, cursor);
      matmul(x_, layer.attention_output, attended_, warp::Accumulate{});
      rmsnorm(normed_, x_);
      matmul(hidden_, layer.mlp_up, normed_, warp::Rectify{config_.activation == Activation::relu2});
      matmul(x_, layer.mlp_down, hidden_, warp::Accumulate{});
    }
    matmul(logits_, head_, x_, warp::Assign{});
    launch(finish_kernel<>, one_warp, progress_.data(), logits_, config_.vocabulary,
           report ? host_cursor_.data() : nullptr);
  }

  /// Waits for the steps enqueued so far, and returns the token and position last reported.
  Cursor read_cursor(cudaStream_t stream) const {
    synchronize(stream);
    return *host_cursor_.data();
  }

 private:
  struct Layer {
    MatrixView<> qkv, attention_output, mlp_up, mlp_down;
    warp::KvCache<> cache;
  };

  Config config_;
  Buffer<Progress> progress_{1};
  Buffer<Cursor, Memory::pinned> host_cursor_{1};
  std::vector<Buffer<float>> storage_;  // owns what the members below point to
  MatrixView<> token_embedding_{}, position_embedding_{}, head_{};
  std::vector<Layer> layers_;
  float *x_, *normed_, *qkv_, *scores_, *attended_, *hidden_, *logits_;
};

}  // namespace microgpt::detail::naive
