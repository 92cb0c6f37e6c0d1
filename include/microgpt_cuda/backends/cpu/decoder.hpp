// The model's forward pass in plain C++. Read this first: every GPU kernel computes the same thing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "microgpt_cuda/backends/cpu/operations.hpp"
#include "microgpt_cuda/core/activation.hpp"

namespace microgpt::detail::cpu {

/// One sequence: its KV cache, which grows with what it is fed, and the tensors of the pass in progress.
class Decoder {
 public:
  /// Both must outlive it.
  Decoder(const Network& network, Pool& pool)
      : config_(network.config), network_(network), pool_(pool), caches_(config_.layers) {}

  /// Feeds `count` tokens from `position` on, after all earlier positions.
  /// `observe(name, matrix)` sees each intermediate tensor as it is made, with a row for each token.
  template <class Observe>
  void feed(const int* tokens, int count, int position, Observe observe) {
    embed(tokens, count, position);
    observe("embedding", x_);

    for (int index = 0; index < config_.layers; ++index) {
      const Layer& layer = network_.layers[index];
      normalize(normed_, layer.attention_norm, x_);
      observe("attention_input", normed_);
      project(qkv_, layer.qkv, normed_, pool_);
      observe("qkv", qkv_);
      rotate_and_append(caches_[index], position);
      attend(caches_[index], position, config_.score_scale(index));
      observe("attended", attended_);
      project(update_, layer.attention_output, attended_, pool_);
      add(x_, update_);
      observe("after_attention", x_);

      normalize(normed_, layer.mlp_norm, x_);
      project(up_, layer.mlp_up, normed_, pool_);
      activate_hidden();
      observe("hidden", hidden_);
      project(update_, layer.mlp_down, hidden_, pool_);
      add(x_, update_);
      observe("after_mlp", x_);
    }
  }

  void feed(const int* tokens, int count, int position) {
    feed(tokens, count, position, [](const char* /*name*/, const Matrix& /*values*/) {});
  }

  /// The logits after each of the last `count` tokens of the last `feed`. The caller may change them.
  Matrix& logits(int count) {
    reshape(normed_, count, config_.width);
    std::copy(x_.row(x_.rows - count), x_.row(x_.rows), normed_.row(0));
    if (config_.final_norm) normalize(normed_, network_.final_norm, normed_);
    project(logits_, network_.head, normed_, pool_);
    return logits_;
  }

 private:
  struct Cache {
    Matrix keys;    // [positions, kv_width]
    Matrix values;  // [positions, kv_width]
  };

  void embed(const int* tokens, int count, int position) {
    set_to_zeros(x_, count, config_.width);
    for (int token = 0; token < count; ++token) {
      network_.token_embedding.add_row_to(x_.row(token), tokens[token]);
      if (!config_.rotary) network_.position_embedding.add_row_to(x_.row(token), position + token);
    }
    if (config_.embedding_norm) normalize(x_, {NormKind::rms, config_.norm_epsilon}, x_);
  }

  void rotate_and_append(Cache& cache, int position) {
    const int kv_width = config_.kv_width();
    reshape(cache.keys, position + qkv_.rows, kv_width);
    reshape(cache.values, position + qkv_.rows, kv_width);
    for (int token = 0; token < qkv_.rows; ++token) {
      rotate(qkv_.row(token), config_.heads + config_.kv_heads(), network_.frequencies, position + token);
      const float* key = qkv_.row(token) + config_.query_width();
      std::copy_n(key, kv_width, cache.keys.row(position + token));
      std::copy_n(key + kv_width, kv_width, cache.values.row(position + token));
    }
  }

  /// Each head of each token takes a weighted mean of the values up to its own position.
  void attend(const Cache& cache, int position, float scale) {
    const int size = config_.head_size();
    const int heads_per_kv_head = config_.heads / config_.kv_heads();
    set_to_zeros(attended_, qkv_.rows, config_.query_width());
    pool_.split(config_.heads, std::int64_t{2} * qkv_.rows * cache.keys.rows * size, [&](int first, int end) {
      Vector scores;
      for (int head = first; head < end; ++head) {
        const int start = head * size;
        const int kv_start = head / heads_per_kv_head * size;
        for (int token = 0; token < qkv_.rows; ++token) {
          const int visible = position + token + 1;
          scores.resize(visible);
          for (int seen = 0; seen < visible; ++seen)
            scores[seen] = scale * dot(qkv_.row(token) + start, cache.keys.row(seen) + kv_start, size);
          softmax(scores);
          for (int seen = 0; seen < visible; ++seen)
            add(attended_.row(token) + start, cache.values.row(seen) + kv_start, size, scores[seen]);
        }
      }
    });
  }

  void activate_hidden() {
    const int width = config_.mlp_width;
    reshape(hidden_, up_.rows, width);
    for (int token = 0; token < up_.rows; ++token) {
      const float* up = up_.row(token);
      float* hidden = hidden_.row(token);
      for (int i = 0; i < width; ++i) hidden[i] = activate(config_.activation, up[i]);
      if (!config_.gated_mlp) continue;
      for (int i = 0; i < width; ++i) hidden[i] *= up[width + i];
    }
  }

  const Config& config_;
  const Network& network_;
  Pool& pool_;
  std::vector<Cache> caches_;  // one a layer
  Matrix x_;                   // [tokens, width], the residual stream
  Matrix normed_;              // [tokens, width]
  Matrix qkv_;                 // [tokens, qkv_width]
  Matrix attended_;            // [tokens, query_width]
  Matrix update_;              // [tokens, width]
  Matrix up_;                  // [tokens, up_width]
  Matrix hidden_;              // [tokens, mlp_width]
  Matrix logits_;              // [tokens, vocabulary]
};

}  // namespace microgpt::detail::cpu
