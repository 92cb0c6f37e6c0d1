// The model's forward pass in plain C++. Read this first: every GPU kernel computes the same thing.
#pragma once

#include <algorithm>
#include <vector>

#include "microgpt_cuda/backends/cpu/attention.hpp"
#include "microgpt_cuda/backends/cpu/cache.hpp"
#include "microgpt_cuda/backends/cpu/operations.hpp"
#include "microgpt_cuda/backends/cpu/project.hpp"
#include "microgpt_cuda/backends/cpu/rotations.hpp"

namespace microgpt::detail::cpu {

/// Consecutive tokens of one sequence, whose earlier positions are in the cache.
struct Run {
  const int* ids;
  int count;         ///< may be 0
  int position;      ///< of `ids[0]`
  const int* pages;  ///< position p lies in `pages[p / Cache::page_size]`
};

/// Runs passes over tokens of any number of sequences, and holds the tensors of the last one.
/// A token's bits depend neither on the rest of its pass, nor on its pages, nor on the number of threads.
class Decoder {
 public:
  /// All three must outlive it.
  Decoder(const Network& network, Cache& cache, Pool& pool)
      : config_(network.config),
        network_(network),
        cache_(cache),
        cores_{pool, network.instructions},
        rotations_(config_) {
    for (int index = 0; index < config_.layers; ++index) layer_configs_.push_back(config_.layer(index));
  }

  /// Feeds the tokens of all `runs` in one pass, and adds their keys and values to the cache.
  /// `observe(name, matrix)` sees each intermediate tensor as it is made, with a row for each token.
  template <class Observe>
  void feed(const std::vector<Run>& runs, Observe observe) {
    lay_out(runs);
    embed();
    observe("embedding", x_);

    for (int index = 0; index < config_.layers; ++index) {
      const Layer& layer = network_.layers[index];
      const LayerConfig& options = layer_configs_[index];
      normalize(normed_, layer.attention_norm, x_, cores_);
      observe("attention_input", normed_);
      project(qkv_, layer.qkv, normed_, cores_);
      observe("qkv", qkv_);
      if (options.head_norms) normalize_heads(qkv_, config_, layer, cores_);
      rotations_.rotate(qkv_, index, cores_);
      append_to_cache(index);
      attend_to_cache(index, options);
      observe("attended", attended_);
      project(update_, layer.attention_output, attended_, cores_);
      if (options.output_norms) normalize(update_, layer.attention_output_norm, update_, cores_);

      // A parallel layer's MLP reads the residual stream from before attention adds to it.
      if (options.parallel) normalize(normed_, layer.mlp_norm, x_, cores_);
      add(x_, update_, cores_);
      observe("after_attention", x_);
      if (!options.parallel) normalize(normed_, layer.mlp_norm, x_, cores_);

      project(up_, layer.mlp_up, normed_, cores_);
      activate_hidden(hidden_, config_, up_, cores_);
      observe("hidden", hidden_);
      project(update_, layer.mlp_down, hidden_, cores_);
      if (options.output_norms) normalize(update_, layer.mlp_output_norm, update_, cores_);
      add(x_, update_, cores_);
      observe("after_mlp", x_);
    }
  }

  void feed(const std::vector<Run>& runs) {
    feed(runs, [](const char* /*name*/, const Matrix& /*values*/) {});
  }

  /// A row of logits for each of `tokens`, which count through the runs of the last `feed`.
  /// The caller may change them. They last until the next call.
  Matrix& logits(const std::vector<int>& tokens) {
    reshape(normed_, static_cast<int>(tokens.size()), config_.width);
    for (int row = 0; row < normed_.rows; ++row)
      std::copy_n(x_.row(tokens[row]), x_.columns, normed_.row(row));
    if (config_.final_norm) normalize(normed_, network_.final_norm, normed_, cores_);
    project(logits_, network_.head, normed_, cores_);
    finish_logits(logits_, logit_rule(config_), cores_);
    return logits_;
  }

 private:
  struct Token {
    int id;
    int position;
    int page;
  };

  /// Gives each token a row of the pass and memory in the cache, and cuts the runs into spans.
  void lay_out(const std::vector<Run>& runs) {
    tokens_.clear();
    spans_.clear();
    for (const Run& run : runs) {
      for (int i = 0; i < run.count; ++i) {
        const int row = static_cast<int>(tokens_.size());
        const int position = run.position + i;
        if (i % Span::most_tokens == 0)
          spans_.push_back({row, std::min(Span::most_tokens, run.count - i), position, run.pages});
        tokens_.push_back({run.ids[i], position, run.pages[position / Cache::page_size]});
        cache_.allocate(tokens_.back().page);
      }
    }
  }

  /// Starts the residual stream, and finds the rotary angles.
  void embed() {
    reshape(x_, static_cast<int>(tokens_.size()), config_.width);
    std::fill(x_.values.begin(), x_.values.end(), 0.F);
    for (int row = 0; row < x_.rows; ++row) {
      const Token& token = tokens_[row];
      network_.token_embedding.add_row_to(x_.row(row), token.id);
      for (int i = 0; i < x_.columns; ++i) x_.row(row)[i] *= config_.embedding_scale;
      if (!config_.rotary) network_.position_embedding.add_row_to(x_.row(row), token.position);
      rotations_.place(row, token.position);
    }
    if (config_.embedding_norm) normalize(x_, {NormKind::rms, config_.norm_epsilon}, x_, cores_);
  }

  void append_to_cache(int layer) {
    const int query_width = config_.query_width();
    const int kv_width = config_.kv_width();
    cores_.pool.split(qkv_.rows, 2 * kv_width * cost_of_element, [&](int first, int end) {
      for (int row = first; row < end; ++row) {
        const Token& token = tokens_[row];
        const float* key = qkv_.row(row) + query_width;
        cache_.write(token.page, token.position % Cache::page_size, layer, key, key + kv_width);
      }
    });
  }

  void attend_to_cache(int layer, const LayerConfig& options) {
    reshape(attended_, qkv_.rows, config_.query_width());
    const int kv_heads = config_.kv_heads();
    const int window = options.window > 0 ? options.window : Config::max_size;
    attend({attended_, qkv_, cache_, spans_, layer, options.score_scale, window, config_.head_size(),
            kv_heads, config_.heads / kv_heads},
           scores_, cores_);
  }

  const Config& config_;
  const Network& network_;
  Cache& cache_;
  Cores cores_;
  Rotations rotations_;
  std::vector<LayerConfig> layer_configs_;
  std::vector<Token> tokens_;
  std::vector<Span> spans_;
  Vector scores_;    // attention's scratch
  Matrix x_;         // [tokens, width], the residual stream
  Matrix normed_;    // [tokens, width]
  Matrix qkv_;       // [tokens, qkv_width]
  Matrix attended_;  // [tokens, query_width]
  Matrix update_;    // [tokens, width]
  Matrix up_;        // [tokens, up_width]
  Matrix hidden_;    // [tokens, mlp_width]
  Matrix logits_;    // [tokens, vocabulary]
};

}  // namespace microgpt::detail::cpu
