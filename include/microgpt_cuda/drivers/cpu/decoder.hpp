// The model's forward pass in plain C++. Read this first: every GPU kernel computes the same thing.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "microgpt_cuda/core/activation.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt::detail::cpu {

using Vector = std::vector<float>;

inline float dot(const float* a, const float* b, int count) {
  constexpr int ways = 8;  // independent sums, which a compiler may keep in vector registers
  float sums[ways] = {};
  int i = 0;
  for (; i + ways <= count; i += ways) {
    for (int j = 0; j < ways; ++j) sums[j] += a[i + j] * b[i + j];
  }
  float rest = 0;
  for (; i < count; ++i) rest += a[i] * b[i];
  return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7])) + rest;
}

inline void matmul(Vector& out, const Tensor& tensor, const Vector& x) {
  const Matrix matrix = tensor.matrix();  // UNWRITTEN
  out.resize(matrix.rows);
  for (int row = 0; row < matrix.rows; ++row) out[row] = dot(matrix.row(row), x.data(), matrix.columns);
}

inline void add(Vector& x, const float* other) {
  for (std::size_t i = 0; i < x.size(); ++i) x[i] += other[i];
}

/// `out` may be `x`.
inline void rmsnorm(Vector& out, const Vector& x, float epsilon) {
  const int width = static_cast<int>(x.size());
  const float scale = 1 / std::sqrt(dot(x.data(), x.data(), width) / static_cast<float>(width) + epsilon);
  out.resize(width);
  for (int i = 0; i < width; ++i) out[i] = x[i] * scale;
}

inline void softmax(Vector& x) {
  const float highest = *std::max_element(x.begin(), x.end());
  float total = 0;
  for (float& value : x) total += value = std::exp(value - highest);
  for (float& value : x) value /= total;
}

/// One stream: its KV cache, and the vectors of the step in progress.
class Decoder {
 public:
  explicit Decoder(const Model& model)
      : config_(model.config),
        weights_(model.weights),
        caches_(config_.layers, {{config_.context, config_.width}, {config_.context, config_.width}}) {}

  /// Feeds `token` at `position`, after all earlier positions, and returns the next token's logits.
  /// `observe(name, values)` sees each intermediate tensor as it is made.
  template <class Observe>
  const Vector& step(int token, int position, Observe observe) {
    const Matrix tokens = weights_.token_embedding.matrix();
    const float* embedding = tokens.row(token);
    x_.assign(embedding, embedding + config_.width);
    add(x_, weights_.position_embedding.matrix().row(position));
    if (config_.embedding_norm) rmsnorm(x_, x_, config_.norm_epsilon);
    observe("embedding", x_);

    for (int index = 0; index < config_.layers; ++index) {
      const LayerWeights& layer = weights_.layers[index];
      rmsnorm(normed_, x_, config_.norm_epsilon);
      observe("attention_input", normed_);
      matmul(qkv_, layer.qkv, normed_);
      observe("qkv", qkv_);
      attend(caches_[index], position);
      observe("attended", attended_);
      matmul(update_, layer.attention_output, attended_);
      add(x_, update_.data());
      observe("after_attention", x_);

      rmsnorm(normed_, x_, config_.norm_epsilon);
      matmul(hidden_, layer.mlp_up, normed_);
      for (float& value : hidden_) value = activate(config_.activation, value);
      observe("hidden", hidden_);
      matmul(update_, layer.mlp_down, hidden_);
      add(x_, update_.data());
      observe("after_mlp", x_);
    }
    matmul(logits_, weights_.head(), x_);
    observe("logits", logits_);
    return logits_;
  }

  const Vector& step(int token, int position) {
    return step(token, position, [](const char* /*name*/, const Vector& /*values*/) {});
  }

 private:
  struct Cache {
    Matrix keys;    // [context, width]
    Matrix values;  // [context, width]
  };

  /// Appends this step's key and value to `cache`, and attends over it.
  void attend(Cache& cache, int position) {
    const int width = config_.width;
    const int head_size = config_.head_size();
    const float* query = qkv_.data();
    std::copy_n(query + width, width, cache.keys.row(position));
    std::copy_n(query + width + width, width, cache.values.row(position));

    const float scale = 1 / std::sqrt(static_cast<float>(head_size));
    scores_.resize(position + 1);
    attended_.assign(width, 0);
    for (int start = 0; start < width; start += head_size) {
      for (int seen = 0; seen <= position; ++seen) {
        scores_[seen] = scale * dot(query + start, cache.keys.row(seen) + start, head_size);
      }
      softmax(scores_);
      for (int seen = 0; seen <= position; ++seen) {
        const float* value = cache.values.row(seen);
        for (int i = start; i < start + head_size; ++i) attended_[i] += scores_[seen] * value[i];
      }
    }
  }

  const Config& config_;
  const Weights& weights_;
  std::vector<Cache> caches_;  // one a layer
  Vector x_;                   // [width], the residual stream
  Vector normed_;              // [width]
  Vector qkv_;                 // [3 x width]
  Vector scores_;              // [position + 1]
  Vector attended_;            // [width]
  Vector update_;              // [width]
  Vector hidden_;              // [mlp_width]
  Vector logits_;              // [vocabulary]
};

}  // namespace microgpt::detail::cpu
