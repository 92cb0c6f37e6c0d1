// The forward pass of any model, as a list of operators. Prompts and single steps take the same list: only
// the products and the attention choose their kernels by the number of tokens.
#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "microgpt_cuda/backends/operators/blas.cuh"
#include "microgpt_cuda/backends/operators/cache.cuh"
#include "microgpt_cuda/backends/operators/kernels.cuh"
#include "microgpt_cuda/ops/attention.cuh"
#include "microgpt_cuda/ops/projection.cuh"
#include "microgpt_cuda/ops/residual_norm.cuh"
#include "microgpt_cuda/ops/rope_append.cuh"
#include "microgpt_cuda/warp/dense_weights.cuh"
#include "microgpt_cuda/warp/int4_weights.cuh"

namespace microgpt::detail::operators {

/// The tokens of one pass. The arrays are in GPU memory, and mean what they do in ops::Attention.
struct Tokens {
  int count = 0;
  const int* ids = nullptr;
  const int* positions = nullptr;
  const int* sequences = nullptr;
  int context = 0;
  ops::Runs runs = {};
};

/// Llama 3.1 405B's. The norm of a wider row is slow to compile.
inline constexpr int max_width = 16384;

/// Throws an UnsupportedError for the few shapes that the operators do not take.
inline void require_operators_fit(const Config& config) {
  const auto require = [](const char* name, int size, int most) {
    if (size > most)
      throw UnsupportedError(
          message("the GPU drivers take a ", name, " of up to ", most, ", and this model's is ", size));
  };
  require("width", config.width, max_width);
  require("head size", config.head_size(), ops::Attention<float>::max_head_size);
}

template <class T>
class MICROGPT_LOCAL Forward {
 public:
  /// `overlap` is as in ops::Context.
  Forward(const Model& model, cudaStream_t stream, bool overlap)
      : config_(model.config), weights_(model, stream), overlap_(overlap) {}

  const DeviceWeights<T>& weights() const { return weights_; }
  const char* notice() const { return blas_.notice(); }

  /// Makes room for passes of up to `tokens` tokens below position `context`. Not during the capture of a
  /// graph.
  void reserve(int tokens, int context, std::size_t other_workspace, cudaStream_t stream) {
    if (uses_blas(tokens) && blas_.open() && config_.int4_layers) {
      widened_.make_room(static_cast<std::size_t>(padded(config_.width)) *
                         padded(std::max(config_.qkv_width(), config_.up_width())));
    }
    // A split projection has no more blocks than the GPU has multiprocessors.
    const std::size_t projections = std::size_t{block::tile_outputs<Reader>} * multiprocessors();
    const std::size_t attention = static_cast<std::size_t>(config_.heads) * pieces(context, attention_span) *
                                  warp::attention_part_size(config_.head_size());
    const std::size_t workspace = std::max(
        other_workspace, sizeof(float) * ops::max_projection_rows * std::max(projections, attention));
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
    const auto add_and_norm = [&](auto added, const Norm<T>& norm, const char* stream_name) {
      using Op = ops::ResidualNorm<T, float, std::remove_pointer_t<decltype(added.data)>>;
      launch_norm<max_width>(Op{normed, residual, added, residual, norm}, queue);
      observe(stream_name, residual);
    };
    // From the MLP's input to the norm that follows it, with its two products in `up` and `down`.
    const auto mlp = [&](const Layer<T>& layer, auto up, auto down, const Norm<T>& next) {
      multiply_and_activate(hidden, up, normed, layer.mlp_up, queue);
      observe("hidden", hidden);
      multiply(down, hidden, layer.mlp_down, queue);
      add_and_norm(down, next, "after_mlp");
    };

    launch_in(queue, embed_kernel<T>, {tokens.count, row_threads, sizeof(block::ReduceScratch)}, residual,
              embedding(), tokens.ids, tokens.positions);
    add_and_norm(MatrixView<T>{}, weights_.layers[0].attention_norm, "embedding");
    for (int index = 0; index < config_.layers; ++index) {
      const Layer<T>& layer = weights_.layers[index];
      observe("attention_input", normed);
      multiply(qkv, normed, layer.qkv, queue);
      observe("qkv", qkv);
      attend(attended, qkv, tokens, cache.layer(index), config_.score_scale(index), queue);
      observe("attended", attended);
      multiply(update, attended, layer.attention_output, queue);

      add_and_norm(update, layer.mlp_norm, "after_attention");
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

  /// Enqueues the logits of the last pass's tokens from `first` on. A penalty is for up to 16.
  void head(MatrixView<float> logits, int first, Penalty penalty, cudaStream_t stream) {
    const MatrixView<const T> x{normed_.row(first), logits.rows, normed_.stride};
    Product<T> rest = weights_.head;
    // cuBLASLt's fast kernels want a multiple of 8 outputs, which 50,257 is not.
    const int whole = config_.vocabulary / 8 * 8;
    const MatrixView<float> most{logits.data, logits.rows, whole, logits.stride};
    if (uses_blas(x.rows) && whole > 0 && blas_.multiply(most, x, rest, Fused::nothing, stream)) {
      logits = {logits.data + whole, logits.rows, config_.vocabulary - whole, logits.stride};
      rest.weights = {rest.weights.row(whole), logits.columns, rest.weights.columns};
      if (logits.columns == 0 || blas_.multiply(logits, x, rest, Fused::nothing, stream)) return;
    }
    project(x, rest, {{}, nullptr, false, {}, logits, penalty}, context(stream));
  }

  Embedding<T> embedding() const {
    return {weights_.token_embedding, weights_.position_embedding, config_.embedding_norm,
            config_.norm_epsilon};
  }

 private:
  using Reader = warp::NkWeights<T, true>;

  /// A narrow model's products are never large enough to be worth loading the library for.
  bool uses_blas(int tokens) const { return tokens > ops::max_projection_rows && config_.width >= 64; }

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

  static MatrixView<const T> with_padding(MatrixView<T> x) { return {x.data, x.rows, x.stride}; }

  /// By the decode projection, 16 tokens at a time.
  void project(MatrixView<const T> x, const Product<T>& product, const Epilogue<T>& epilogue,
               const ops::Context& queue) {
    for (int first = 0; first < x.rows; first += ops::max_projection_rows) {
      const MatrixView<const T> some{x.row(first), std::min(ops::max_projection_rows, x.rows - first),
                                     x.columns};
      if (product.int4.codes == nullptr) {
        launch_projection({"linear"}, Reader{product.weights}, some, epilogue.from(first), queue);
      } else if constexpr (sizeof(T) == 2) {
        launch_projection({"linear_w4"}, warp::Int4Weights<T, true>{product.int4}, some, epilogue.from(first),
                          queue);
      }
    }
  }

  MatrixView<T> widen(const Product<T>& product, const ops::Context& queue) {
    const MatrixView<T> dense{widened_.data(), product.weights.rows, product.weights.columns};
    launch_in(queue, dequantize_kernel<T>, {dense.rows, 128}, dense, product.int4);
    return dense;
  }

  /// By cuBLASLt, if there are enough tokens and it is there. It takes 4-bit weights rounded to `T`.
  template <class Out>
  bool multiply_large(MatrixView<Out> out, MatrixView<T> x, Product<T> product, Fused fused,
                      const ops::Context& queue) {
    if (!uses_blas(x.rows) || !blas_.open()) return false;
    if constexpr (sizeof(T) == 2) {
      if (product.int4.codes != nullptr) product.weights = widen(product, queue);
    }
    return blas_.multiply(out, with_padding(x), product, fused, queue.stream);
  }

  template <class Out>
  void multiply(MatrixView<Out> out, MatrixView<T> x, const Product<T>& product, const ops::Context& queue) {
    if (multiply_large(out, x, product, Fused::nothing, queue)) return;
    if constexpr (std::is_same_v<Out, T>) {
      project(with_padding(x), product, {out, product.bias}, queue);
    } else {
      project(with_padding(x), product, {{}, product.bias, false, {}, out}, queue);
    }
  }

  /// `up` takes the product where the activation is a kernel of its own. It may be `hidden`.
  template <class Up>
  void multiply_and_activate(MatrixView<T> hidden, MatrixView<Up> up, MatrixView<T> x,
                             const Product<T>& product, const ops::Context& queue) {
    const Activation activation = config_.activation;
    if (!config_.gated_mlp) {
      if (!uses_blas(x.rows))
        return project(with_padding(x), product, {hidden, product.bias, true, activation}, queue);
      // cuBLASLt's GELU is good to 16 bits only.
      const Fused fused = activation == Activation::relu                          ? Fused::relu
                          : activation == Activation::gelu_tanh && sizeof(T) == 2 ? Fused::gelu_tanh
                                                                                  : Fused::nothing;
      if (fused != Fused::nothing && multiply_large(hidden, x, product, fused, queue)) return;
    }
    multiply(up, x, product, queue);
    const int blocks = pieces(hidden.columns, row_threads * pack_size<T>);
    launch_in(queue, activate_kernel<T, Up>, {x.rows * blocks, row_threads}, hidden, up, activation, blocks);
  }

  void attend(MatrixView<T> out, MatrixView<T> qkv, const Tokens& tokens, const PagedCache<T>& cache,
              float scale, const ops::Context& queue) {
    const auto part = [&](int first, int columns) {
      return MatrixView<T>{qkv.data + first, qkv.rows, columns, qkv.stride};
    };
    const auto queries = part(0, config_.query_width());
    const auto keys = part(queries.columns, config_.kv_width());
    const auto values = part(queries.columns + keys.columns, keys.columns);
    ops::rope_append(ops::RopeAppend<T>{queries, queries, keys, values, cache, weights_.rope,
                                        tokens.positions, tokens.sequences},
                     queue);
    ops::attention(ops::Attention<T>{out, queries, cache, scale, tokens.context, tokens.positions,
                                     tokens.sequences, tokens.runs},
                   queue);
  }

  const Config& config_;
  DeviceWeights<T> weights_;
  bool overlap_;
  Blas blas_;
  Buffer<char> workspace_;
  Buffer<T> widened_;  // a 4-bit matrix, for cuBLASLt
  int moves_ = 0;
  int capacity_ = 0;  // the rows of each of the views below
  Buffer<float> floats_;
  Buffer<T> activations_;
  MatrixView<float> residual_, f32_up_, f32_down_;
  MatrixView<T> normed_, qkv_, attended_, update_, up_, hidden_;
};

}  // namespace microgpt::detail::operators
