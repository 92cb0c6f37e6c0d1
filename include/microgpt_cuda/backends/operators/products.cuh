// The forward pass's matrix products, each by the decode projection or by cuBLASLt.
#pragma once

#include <algorithm>
#include <cstddef>
#include <future>
#include <type_traits>

#include "microgpt_cuda/backends/operators/blas.cuh"
#include "microgpt_cuda/backends/operators/gated.cuh"
#include "microgpt_cuda/backends/operators/kernels.cuh"
#include "microgpt_cuda/backends/operators/weights.cuh"
#include "microgpt_cuda/ops/projection.cuh"
#include "microgpt_cuda/warp/dense_weights.cuh"

namespace microgpt::detail::operators {

template <class T>
class MICROGPT_LOCAL MatrixProducts {
 public:
  /// Starts opening cuBLASLt, which takes about as long as the weights' upload. `finish_opening` must follow.
  explicit MatrixProducts(const Config& config) : config_(config) {
    if (config.width < narrowest_for_blas) return;
    int device = 0;
    check(cudaGetDevice(&device), "find the current GPU");
    opening_ = std::async([this, device] {
      const DeviceScope scope(device);
      return blas_.open() && blas_.template warm_up<T>();
    });
  }

  void finish_opening(bool has_codes) {
    has_blas_ = opening_.valid() && opening_.get();
    if (!has_blas_ || !has_codes) return;
    // Any of a layer's matrices fits whole, and a head goes in a few parts.
    const int rows =
        std::max({config_.qkv_width(), config_.up_width(), std::min(config_.vocabulary, 1 << 14)});
    widened_.make_room(static_cast<std::size_t>(round_up(config_.width, widened_rows)) *
                       round_up(rows, widened_rows));
  }

  bool has_blas() const { return has_blas_; }

  /// For `DriverInfo::notice`. The type comes first, since it slows every product and not only a prompt's.
  const char* notice() const {
    if (!emulates_type_) return blas_.notice();
    return "bf16 is slow on a GPU before sm_80, which has no tensor cores for it; load the model as f16";
  }

  /// A split projection has no more blocks for each 16 tokens than the GPU has multiprocessors.
  static std::size_t workspace_bytes() {
    return sizeof(float) * most_projected * block::tile_outputs<Reader> * multiprocessors();
  }

  /// `x`'s rows are padded with zeros, as the weights' are.
  template <class Out>
  void multiply(MatrixView<Out> out, MatrixView<T> x, const Product<T>& product, const ops::Context& queue) {
    if (multiply_large(out, x, product, Fused::nothing, queue)) return;
    if constexpr (std::is_same_v<Out, T>) {
      project(x, product, {out, product.bias}, queue);
    } else {
      project(x, product, {{}, product.bias, false, {}, out}, queue);
    }
  }

  /// `up` takes the product where the activation is a kernel of its own. It may be `hidden`.
  template <class Up>
  void multiply_and_activate(MatrixView<T> hidden, MatrixView<Up> up, MatrixView<T> x,
                             const Product<T>& product, const ops::Context& queue) {
    const Activation activation = config_.activation;
    if (!config_.gated_mlp) {
      if (!suits_blas(x.rows, product))
        return project(x, product, {hidden, product.bias, true, activation}, queue);
      // cuBLASLt's GELU is good to 16 bits only.
      const Fused fused = activation == Activation::relu                          ? Fused::relu
                          : activation == Activation::gelu_tanh && sizeof(T) == 2 ? Fused::gelu_tanh
                                                                                  : Fused::nothing;
      if (fused != Fused::nothing && multiply_large(hidden, x, product, fused, queue)) return;
    } else if (x.rows <= ops::max_projection_rows && !product.is_coded() && product.bias == nullptr) {
      return launch_gated<T>(hidden, {x.data, x.rows, x.stride}, product.weights, activation, queue);
    }
    multiply(up, x, product, queue);
    const int blocks = pieces(hidden.columns, row_threads * pack_size<T>);
    launch_in(queue, activate_kernel<T, Up>, {x.rows * blocks, row_threads}, hidden, up, activation, blocks);
  }

  /// cuBLASLt's fast kernels want a multiple of 8 outputs, which 50,257 is not, so the last few go apart.
  void multiply_head(MatrixView<float> logits, MatrixView<T> x, Product<T> head, const ops::Context& queue) {
    const int multiple = head.is_coded() ? 16 : 8;
    const int whole = logits.columns / multiple * multiple;
    if (whole > 0 && multiply_large<float>({logits.data, logits.rows, whole, logits.stride}, x, head,
                                           Fused::nothing, queue)) {
      logits = {logits.data + whole, logits.rows, logits.columns - whole, logits.stride};
      head = outputs_of(head, whole, logits.columns);
    }
    if (logits.columns > 0) multiply(logits, x, head, queue);
  }

 private:
  using Reader = warp::NkWeights<T, true>;

  /// A narrower model's products are never large enough to be worth loading the library for.
  static constexpr int narrowest_for_blas = 64;
  static constexpr int most_projected = 128;  // tokens in one launch
  static constexpr int widened_rows = 64;     // a multiple of this keeps a part's bias aligned as the first's

  /// The projection reads the weights once for each 16 tokens. It starts sooner than cuBLASLt, and so wins
  /// while those reads are few. With codes it also saves widening the matrix.
  bool suits_blas(int tokens, const Product<T>& product) const {
    constexpr std::size_t most_reread_bytes = 8 << 20;
    const std::size_t bytes = sizeof(T) * product.weights.rows * product.weights.columns;
    if (!has_blas_ || tokens <= ops::max_projection_rows) return false;
    return tokens > most_projected ||
           (!product.is_coded() && bytes * pieces(tokens, ops::max_projection_rows) > most_reread_bytes);
  }

  void project(MatrixView<T> x, const Product<T>& product, const Epilogue<T>& epilogue,
               const ops::Context& queue) {
    for (int first = 0; first < x.rows; first += most_projected) {
      const MatrixView<const T> some{x.row(first), std::min(most_projected, x.rows - first), x.stride};
      const auto launch_with = [&](const auto& reader) {
        some.rows > ops::max_projection_rows
            ? launch_projection<true>({"linear"}, reader, some, epilogue.from(first), queue)
            : launch_projection<false>({"linear"}, reader, some, epilogue.from(first), queue);
      };
      if (!product.is_coded()) launch_with(Reader{product.weights});
      with_coded(product, [&](const auto& matrix) { launch_with(matrix.template reader<T>()); });
    }
  }

  /// By cuBLASLt, if that suits it and has a kernel. It takes coded weights rounded to `T`.
  template <class Out>
  bool multiply_large(MatrixView<Out> out, MatrixView<T> x, const Product<T>& product, Fused fused,
                      const ops::Context& queue) {
    if (!suits_blas(x.rows, product)) return false;
    const MatrixView<const T> padded_x{x.data, x.rows, x.stride};
    if (!product.is_coded()) return blas_.multiply(out, padded_x, product, fused, queue.stream);
    const auto at_once = static_cast<int>(widened_.size() / x.stride / widened_rows * widened_rows);
    for (int first = 0; first < out.columns; first += at_once) {
      const MatrixView<Out> part{out.data + first, out.rows, std::min(at_once, out.columns - first),
                                 out.stride};
      if (!blas_.multiply(part, padded_x, widen(outputs_of(product, first, part.columns), queue), fused,
                          queue.stream))
        return false;
    }
    return true;
  }

  Product<T> widen(const Product<T>& product, const ops::Context& queue) {
    constexpr int threads = 128;
    const MatrixView<T> dense{widened_.data(), product.weights.rows, product.weights.columns};
    with_coded(product, [&](auto matrix) {
      launch_in(queue, widen_kernel<T, decltype(matrix)>, {dense.rows, threads}, dense, matrix);
    });
    return {dense, product.bias};
  }

  const Config& config_;
  const bool emulates_type_ = std::is_same_v<T, BFloat16> && current_architecture() < 80;
  Blas blas_;
  std::future<bool> opening_;  // after `blas_`, so that it is waited for first
  bool has_blas_ = false;
  Buffer<T> widened_;  // a coded matrix, for cuBLASLt
};

}  // namespace microgpt::detail::operators
