// The forward pass of any model, as a list of operators. Prompts and single steps take the same list: only
// the products and the attention choose their kernels by the number of tokens.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <utility>

#include "microgpt_cuda/backends/operators/cache.cuh"
#include "microgpt_cuda/backends/operators/products.cuh"
#include "microgpt_cuda/backends/operators/step_table.cuh"
#include "microgpt_cuda/ops/attention.cuh"
#include "microgpt_cuda/ops/residual_norm.cuh"
#include "microgpt_cuda/ops/rope_append.cuh"

namespace microgpt::detail::operators {

/// Llama 3.1 405B's. The norm of a wider row is slow to compile.
inline constexpr int max_width = 16384;

/// Throws an UnsupportedError for the few shapes that the operators do not take.
inline void require_operators_fit(const Config& config) {
  const auto require = [](const char* name, int size, int most) {
    if (size <= most) return;
    throw UnsupportedError(message("the GPU drivers take a ", name, " of up to ", most,
                                   ", and this model's is ", size, "; use the cpu driver"),
                           NoDriverAdvice{});
  };
  const bool joins =
      std::any_of(config.own_layers.begin(), config.own_layers.end(),
                  [](const LayerConfig& layer) { return layer.output_norms || layer.parallel; });
  require("width", config.width, joins ? Join<float, float>::max_width : max_width);
  require("head size", config.head_size(), ops::Attention<float>::max_head_size);
}

template <class T>
class MICROGPT_LOCAL Forward {
 public:
  /// `overlap` is as in ops::Context.
  Forward(const Model& model, cudaStream_t stream, bool overlap)
      : config_(model.config), products_(config_), weights_(model, stream), overlap_(overlap) {
    products_.finish_opening(weights_.has_codes);
  }

  const DeviceWeights<T>& weights() const { return weights_; }
  bool has_blas() const { return products_.has_blas(); }
  const char* notice() const { return products_.notice(); }

  /// Makes room for passes of up to `tokens` tokens below position `context`. Not during the capture of a
  /// graph.
  void reserve(int tokens, int context, cudaStream_t stream) {
    const std::size_t attention = sizeof(float) * most_tokens_to_split * config_.heads *
                                  pieces(context, attention_span) *
                                  warp::attention_part_size(config_.head_size());
    const std::size_t workspace = std::max(
        {attention, flash_workspace_bytes(config_.head_size()), MatrixProducts<T>::workspace_bytes()});
    if (tokens <= capacity_ && workspace <= workspace_.size()) return;
    ++moves_;
    workspace_.make_room(workspace);
    if (tokens > capacity_) grow(round_up(tokens, ops::max_projection_rows), stream);
  }

  /// How often its memory has moved, which spoils any graph that was captured before.
  int moves() const { return moves_; }

  ops::Context context(cudaStream_t stream) const {
    return {stream, {workspace_.data(), workspace_.size()}, overlap_};
  }

  /// Enqueues the layers and the final norm, which leaves each token's input to `head`.
  /// `observe(name, view)` sees each intermediate tensor once it is enqueued.
  template <class Observe>
  void run(const Tokens& tokens, const Cache<T>& cache, cudaStream_t stream, Observe observe) {
    const ops::Context queue = context(stream);
    const auto rows = [&](auto view) {
      return decltype(view){view.data, tokens.count, view.columns, view.stride};
    };
    const auto residual = rows(residual_);
    const auto normed = rows(normed_);
    const auto qkv = rows(qkv_);
    const auto attended = rows(attended_);
    const auto hidden = rows(hidden_);
    const auto update = rows(update_);
    // From the MLP's input to the norm that follows it, with its two products in `up` and `down`.
    const auto mlp = [&](const Layer<T>& layer, auto up, auto down, const Norm<T>& next) {
      products_.multiply_and_activate(hidden, up, normed, layer.mlp_up, queue);
      observe("hidden", hidden);
      products_.multiply(down, hidden, layer.mlp_down, queue);
      add_and_norm(down, layer.mlp_output_norm, next, false, queue);
      observe("after_mlp", residual);
    };

    embed(residual, tokens, queue);
    add_and_norm(MatrixView<T>{nullptr, tokens.count}, {NormKind::none}, weights_.layers[0].attention_norm,
                 false, queue);
    observe("embedding", residual);
    for (int index = 0; index < config_.layers; ++index) {
      const Layer<T>& layer = weights_.layers[index];
      observe("attention_input", normed);
      products_.multiply(qkv, normed, layer.qkv, queue);
      observe("qkv", qkv);
      attend(attended, qkv, tokens, cache.layer(index, tokens.table), layer, queue);
      observe("attended", attended);
      products_.multiply(update, attended, layer.attention_output, queue);
      add_and_norm(update, layer.attention_output_norm, layer.mlp_norm, layer.config.parallel, queue);
      observe("after_attention", residual);

      const Norm<T>& next =
          index + 1 < config_.layers ? weights_.layers[index + 1].attention_norm : weights_.final_norm;
      if (keeps_mlp_in_f32()) {
        mlp(layer, rows(f32_up_), rows(f32_down_), next);
      } else {
        mlp(layer, config_.gated_mlp ? rows(up_) : hidden, update, next);
      }
    }
  }

  void run(const Tokens& tokens, const Cache<T>& cache, cudaStream_t stream) {
    run(tokens, cache, stream, [](const char* /*name*/, auto /*view*/) {});
  }

  /// Enqueues the logits of the last pass's tokens from `first` on.
  void head(MatrixView<float> logits, int first, cudaStream_t stream) {
    head_of(logits, {normed_.row(first), logits.rows, normed_.columns, normed_.stride}, context(stream));
  }

  /// The same for those of its tokens that are `listed` in GPU memory, or with null its first.
  void head_of_listed(MatrixView<float> logits, const int* listed, cudaStream_t stream) {
    if (listed == nullptr) return head(logits, 0, stream);
    const MatrixView<T> gathered{update_.data, logits.rows, update_.columns, update_.stride};
    launch_in(context(stream), gather_kernel<T>, {logits.rows, row_threads}, gathered, normed_, listed);
    head_of(logits, gathered, context(stream));
  }

  template <class Table>
  Embedding<T, Table> embedding(const Table& table) const {
    return {table, weights_.position_embedding, config_.embedding_norm, config_.norm_epsilon,
            config_.embedding_scale};
  }

 private:
  void embed(MatrixView<float> residual, const Tokens& tokens, const ops::Context& queue) const {
    const auto from = [&](auto table) {
      launch_in(queue, embed_kernel<T, decltype(table)>,
                {tokens.count, row_threads, sizeof(block::ReduceScratch)}, residual, embedding(table),
                tokens.ids, tokens.positions);
    };
    const Product<T>& table = weights_.token_embedding;
    table.is_coded() ? with_coded(table, from) : from(table.weights);
  }

  /// Adds `update`, whose data may be null, to the residual stream, and leaves the next product's input. The
  /// rest is as in `Join`.
  template <class Update>
  void add_and_norm(MatrixView<Update> update, const Norm<T>& update_norm, const Norm<T>& norm, bool parallel,
                    const ops::Context& queue) const {
    const MatrixView<T> normed{normed_.data, update.rows, normed_.columns, normed_.stride};
    if (update_norm.kind == NormKind::none && !parallel) {
      // The next kernel has weights to fetch, so it starts at once.
      return launch_norm<max_width>(
          ops::ResidualNorm<T, float, Update>{normed, residual_, update, residual_, norm},
          Release::before_wait, queue);
    }
    const int threads = round_up(pieces(normed.columns, block::Row<1>::run), warp::size);
    launch_in(queue, join_kernel<T, Update>, {normed.rows, threads, sizeof(block::ReduceScratch)},
              Join<T, Update>{normed, residual_, update, update_norm, norm, parallel});
  }

  void head_of(MatrixView<float> logits, MatrixView<T> inputs, const ops::Context& queue) {
    products_.multiply_head(logits, inputs, weights_.head, queue);
    const LogitRule rule = logit_rule(config_);
    if (rule.changes_nothing() || logits.rows == 0) return;
    const int blocks = pieces(logits.columns, row_threads);
    launch_in(queue, finish_logits_kernel<>, {logits.rows * blocks, row_threads}, logits, rule, blocks);
  }

  /// A Llama's MLP adds tens of thousands to the first token's residual stream, and a later one takes that
  /// out again. Rounding their products to 16 bits would be its logits' largest error. cuBLASLt adds no
  /// 16-bit bias to f32.
  bool keeps_mlp_in_f32() const { return config_.gated_mlp && !config_.mlp_bias; }

  /// Each buffer's rows are padded with zeros as the weights' are, and nothing writes to the padding.
  void grow(int tokens, cudaStream_t stream) {
    const bool f32 = keeps_mlp_in_f32();
    capacity_ = 0;
    divide(activations_,
           {{&normed_, config_.width},
            {&qkv_, config_.qkv_width()},
            {&attended_, config_.query_width()},
            {&update_, config_.width},
            {&hidden_, config_.mlp_width},
            {&up_, config_.gated_mlp && !f32 ? config_.up_width() : 0}},
           tokens, stream);
    divide(floats_,
           {{&residual_, config_.width},
            {&f32_up_, f32 ? config_.up_width() : 0},
            {&f32_down_, f32 ? config_.width : 0}},
           tokens, stream);
    capacity_ = tokens;
  }

  /// Gives each of the `parts`, a view and its columns, `tokens` rows of zeros in `storage`.
  template <class Element>
  static void divide(Buffer<Element>& storage,
                     std::initializer_list<std::pair<MatrixView<Element>*, int>> parts, int tokens,
                     cudaStream_t stream) {
    std::size_t size = 0;
    for (const auto& [view, columns] : parts) size += static_cast<std::size_t>(tokens) * padded(columns);
    storage.make_room(size);
    fill_bytes(storage.data(), 0, size, stream);
    Element* next = storage.data();
    for (const auto& [view, columns] : parts) {
      *view = {next, tokens, columns, padded(columns)};
      next = view->row(tokens);
    }
  }

  /// From this many rows on, reading a KV head once for all its query heads outweighs the tensor cores'
  /// longer start. `ops::attention` keeps single tokens off them, since they round the weights to 16 bits.
  static constexpr int fewest_for_tensor_cores = 8;

  void attend(MatrixView<T> out, MatrixView<T> qkv, const Tokens& tokens, const PagedCache<T>& cache,
              const Layer<T>& layer, const ops::Context& queue) {
    const auto part = [&](int first, int columns) {
      return MatrixView<T>{qkv.data + first, qkv.rows, columns, qkv.stride};
    };
    const auto queries = part(0, config_.query_width());
    const auto keys = part(queries.columns, config_.kv_width());
    const auto values = part(queries.columns + keys.columns, keys.columns);
    ops::rope_append(ops::RopeAppend<T>{queries, queries, keys, values, cache, layer.rope, tokens.positions,
                                        tokens.sequences, layer.head_norms},
                     queue);
    const ops::Attention<T> op{out,
                               queries,
                               cache,
                               layer.config.score_scale,
                               tokens.context,
                               tokens.positions,
                               tokens.sequences,
                               tokens.runs,
                               layer.config.window};
    if ((tokens.runs.starts != nullptr || tokens.count >= fewest_for_tensor_cores) && suits_tensor_cores(op))
      return launch_flash(op, queue, static_cast<float*>(queue.workspace.data));
    ops::attention(op, queue);
  }

  const Config& config_;
  MatrixProducts<T> products_;
  DeviceWeights<T> weights_;
  bool overlap_;
  Buffer<char> workspace_;
  int moves_ = 0;
  int capacity_ = 0;  // the rows of each of the views below
  Buffer<float> floats_;
  Buffer<T> activations_;
  MatrixView<float> residual_, f32_up_, f32_down_;
  MatrixView<T> normed_, qkv_, attended_, update_, up_, hidden_;
};

}  // namespace microgpt::detail::operators
