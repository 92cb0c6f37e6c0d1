// A model's weights on the GPU, as `T`s. Every row is padded with zeros to whole packs, so that each product
// takes its fast path whatever the shape.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include "microgpt_cuda/backends/operators/int4.cuh"
#include "microgpt_cuda/backends/operators/product.hpp"
#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/core/rope.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt::detail::operators {

MICROGPT_HOST_DEVICE constexpr int padded(int columns) { return round_up(columns, 8); }

template <class T>
struct Layer {
  Norm<T> attention_norm;
  Product<T> qkv;
  Product<T> attention_output;
  Norm<T> mlp_norm;
  Product<T> mlp_up;
  Product<T> mlp_down;
};

/// Rounds `count` stored elements to their places in `out`. A stored row has `length`, and is a column if
/// `transposed`.
template <class T>
__global__ void place_kernel(MatrixView<T> out, const void* stored, ElementType type, int count, int length,
                             bool transposed) {
  const int i = static_cast<int>(blockIdx.x) * block::threads() + block::thread();
  if (i >= count) return;
  float value = 0;
  switch (type) {
    case ElementType::f32:
      value = static_cast<const float*>(stored)[i];
      break;
    case ElementType::f16:
      value = to_float(static_cast<const Half*>(stored)[i]);
      break;
    case ElementType::bf16:
      value = to_float(static_cast<const BFloat16*>(stored)[i]);
      break;
  }
  (transposed ? out.row(i % length)[i / length] : out.row(i / length)[i % length]) = from_float<T>(value);
}

/// Calls `allocate`, which takes `bytes` for `what`. If that fails, the DeviceError gives the figures and
/// `remedy`. What CUDA calls free decides nothing: where the GPU shares the host's memory, it leaves out the
/// page cache.
template <class Allocate>
void allocate_or_explain(std::size_t bytes, const char* what, const char* remedy, Allocate allocate) try {
  allocate();
} catch (const DeviceError&) {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "allocate GPU memory");  // it fails too if the GPU itself has failed
  constexpr std::size_t megabyte = 1'000'000;
  throw DeviceError(message(what, " ", (bytes + megabyte - 1) / megabyte, " MB, and the GPU has ",
                            free / megabyte, " MB free; ", remedy));
}

template <class T>
class MICROGPT_LOCAL DeviceWeights {
 public:
  MatrixView<const T> token_embedding;
  MatrixView<const T> position_embedding;  ///< null where positions are rotary
  Rope rope;
  std::vector<Layer<T>> layers;
  std::ptrdiff_t layer_bytes = 0;  ///< from each of a layer's tensors to the next layer's
  Norm<T> final_norm;
  Product<T> head;

  /// The tensors go up as they are stored, and the GPU converts and transposes them. Waits for `stream`.
  DeviceWeights(const Model& model, cudaStream_t stream) : config_(model.config), stream_(stream) {
    const Weights& weights = model.weights;
    allocate(weights);
    token_embedding = place(weights.token_embedding);
    position_embedding = place(weights.position_embedding);
    for (const LayerWeights& layer : weights.layers) {
      const std::size_t start = used_;
      layers.push_back({place(layer.attention_norm), place(layer.qkv, layer.qkv_bias),
                        place(layer.attention_output, layer.attention_output_bias), place(layer.mlp_norm),
                        place(layer.mlp_up, layer.mlp_up_bias), place(layer.mlp_down, layer.mlp_down_bias)});
      layer_bytes = static_cast<std::ptrdiff_t>(used_ - start);
    }
    final_norm = config_.final_norm ? place(weights.final_norm) : Norm<T>{NormKind::none};
    head.weights = config_.tied_head ? token_embedding : place(weights.own_head);
    if (config_.rotary) {
      frequencies_ = upload(config_.rotary->frequencies(config_.head_size()), stream);
      rope = {frequencies_.data(), config_.head_size() / 2};
    }
    synchronize(stream);
    staging_ = {};
    unrounded_ = {};
  }

 private:
  static constexpr std::size_t most_staged = std::size_t{1} << 23;  // elements, and more than any row has

  /// Each array starts a cache line.
  static std::size_t room_for(std::size_t bytes) { return (bytes + 127) / 128 * 128; }
  static std::size_t padded_size(const Tensor& tensor) {
    return static_cast<std::size_t>(tensor.rows()) * padded(tensor.columns());
  }
  static Int4Shape int4_shape(const Tensor& matrix) { return {matrix.rows(), padded(matrix.columns())}; }

  void allocate(const Weights& weights) {
    std::size_t total = 0;
    std::size_t largest = 0;
    for_each_tensor(config_, weights,
                    [&](const std::string& /*name*/, const Tensor& tensor, int /*rows*/, int /*columns*/) {
                      total += room_for(sizeof(T) * padded_size(tensor));
                      largest = std::max(largest, tensor.size());
                    });
    std::size_t largest_rounded = 0;
    const LayerWeights& layer = weights.layers[0];
    for (const Tensor* matrix : {&layer.qkv, &layer.attention_output, &layer.mlp_up, &layer.mlp_down}) {
      if (!config_.int4_layers) break;
      total -= config_.layers * room_for(sizeof(T) * padded_size(*matrix));
      total += config_.layers * (room_for(4 * int4_shape(*matrix).code_words()) +
                                 room_for(4 * int4_shape(*matrix).group_words()));
      largest_rounded = std::max(largest_rounded, padded_size(*matrix));
    }
    const std::size_t staged_bytes = sizeof(float) * std::min(largest, most_staged);
    const char* remedy = config_.int4_layers ? "use a larger GPU or the cpu driver"
                                             : "use a narrower type, a larger GPU or the cpu driver";
    const std::size_t needed = total + staged_bytes + sizeof(T) * largest_rounded;
    allocate_or_explain(needed, "the model's weights need", remedy, [&] {
      // All or none, so that the error counts none of them as taken.
      std::tie(storage_, staging_, unrounded_) =
          std::tuple{Buffer<char>(total), Buffer<char>(staged_bytes), Buffer<T>(largest_rounded)};
    });
    fill_bytes(storage_.data(), 0, total, stream_);
  }

  template <class Element>
  Element* take(std::size_t count) {
    return reinterpret_cast<Element*>(storage_.data() +
                                      std::exchange(used_, used_ + room_for(sizeof(Element) * count)));
  }

  MatrixView<const T> place(const Tensor& tensor) {
    return tensor.empty() ? MatrixView<const T>{} : place(tensor, take<T>(padded_size(tensor)));
  }

  /// `zeros` has room for the padded rows.
  MatrixView<const T> place(const Tensor& tensor, T* zeros) {
    const MatrixView<T> all{zeros, tensor.rows(), padded(tensor.columns())};
    int row = 0;
    for (const Tensor::Part& part : tensor.parts()) {
      place({all.row(row), part.rows, tensor.columns(), all.stride}, part);
      row += part.rows;
    }
    return all;
  }

  void place(MatrixView<T> out, const Tensor::Part& part) {
    constexpr int threads = 256;
    const int length = part.transposed ? out.rows : out.columns;
    const int stored_rows = part.transposed ? out.columns : out.rows;
    const std::size_t row_bytes = static_cast<std::size_t>(length) * size_of(part.type);
    const auto at_once = static_cast<int>(most_staged / std::max(length, 1));
    for (int first = 0; first < stored_rows && length > 0; first += at_once) {
      const int rows = std::min(at_once, stored_rows - first);
      const char* bytes = static_cast<const char*>(part.bytes.get()) + first * row_bytes;
      copy(staging_.data(), bytes, rows * row_bytes, stream_);
      MatrixView<T> from_first = out;
      from_first.data = part.transposed ? out.data + first : out.row(first);
      launch(place_kernel<T>, {pieces(rows * length, threads), threads, 0, stream_}, from_first,
             staging_.data(), part.type, rows * length, length, part.transposed);
    }
    part.done_reading(out.columns);
  }

  Product<T> place(const Tensor& matrix, const Tensor& bias) {
    if constexpr (sizeof(T) == 2) {
      if (config_.int4_layers) return place_as_int4(matrix, bias);
    }
    return {place(matrix), place(bias).data};
  }

  Product<T> place_as_int4(const Tensor& matrix, const Tensor& bias) {
    const Int4Shape shape = int4_shape(matrix);
    auto* codes = take<std::uint32_t>(shape.code_words());
    auto* groups = take<std::uint32_t>(shape.group_words());
    fill_bytes(unrounded_.data(), 0, padded_size(matrix), stream_);
    launch(quantize_kernel<T>, {shape.rows, warp::size, 0, stream_}, codes, groups, shape,
           place(matrix, unrounded_.data()));
    return {{nullptr, shape.rows, shape.columns}, place(bias).data, {codes, groups, shape}};
  }

  Norm<T> place(const NormWeights& norm) {
    return {config_.norm, place(norm.gain).data, place(norm.bias).data, config_.norm_epsilon};
  }

  const Config& config_;
  cudaStream_t stream_;
  Buffer<char> storage_;
  std::size_t used_ = 0;
  Buffer<char> staging_;
  Buffer<T> unrounded_;  // a matrix on its way to 4 bits
  Buffer<float> frequencies_;
};

}  // namespace microgpt::detail::operators
