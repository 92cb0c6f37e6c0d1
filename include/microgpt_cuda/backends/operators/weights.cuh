// A model's weights on the GPU, as `T`s or as codes. Every row is padded with zeros to whole packs, so that
// each product takes its fast path whatever the shape.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "microgpt_cuda/backends/operators/uploader.cuh"
#include "microgpt_cuda/core/rope.hpp"
#include "microgpt_cuda/model/model.hpp"
#include "microgpt_cuda/ops/rope_append.cuh"

namespace microgpt::detail::operators {

MICROGPT_HOST_DEVICE constexpr int padded(int columns) { return round_up(columns, 8); }

/// A norm that the layer does not have is of the kind `none`.
template <class T>
struct Layer {
  LayerConfig config;
  Rope rope;
  Norm<T> attention_norm;
  Product<T> qkv;
  ops::HeadNorms<T> head_norms;
  Product<T> attention_output;
  Norm<T> attention_output_norm;
  Norm<T> mlp_norm;
  Product<T> mlp_up;
  Product<T> mlp_down;
  Norm<T> mlp_output_norm;
};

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
  Product<T> token_embedding;
  MatrixView<const T> position_embedding;  ///< null where positions are rotary
  std::vector<Layer<T>> layers;
  Norm<T> final_norm;
  Product<T> head;
  bool has_codes = false;

  /// Goes through the tensors twice: for their sizes, and then to upload them. Waits for `stream`.
  DeviceWeights(const Model& model, cudaStream_t stream) : config_(model.config) {
    place_all(model.weights);
    allocate(stream);
    place_all(model.weights);
    upload_frequencies(stream);
    synchronize(stream);
    uploader_.reset();
  }

 private:
  void allocate(cudaStream_t stream) {
    const char* remedy = has_codes ? "use a larger GPU or the cpu driver"
                                   : "use a narrower type, a larger GPU or the cpu driver";
    allocate_or_explain(used_ + needs_.bytes(), "the model's weights need", remedy, [&] {
      Buffer<char> storage(used_);  // all or none, so that the error counts none of them as taken
      uploader_.emplace(needs_, stream);
      storage_ = std::move(storage);
    });
    fill_bytes(storage_.data(), 0, used_, stream);
  }

  void place_all(const Weights& weights) {
    used_ = 0;
    layers.clear();
    token_embedding = place(weights.token_embedding, vocabulary_format(config_, weights.token_embedding));
    position_embedding = place(weights.position_embedding);
    for (const LayerWeights& layer : weights.layers)
      layers.push_back(place(layer, config_.layer(static_cast<int>(layers.size()))));
    final_norm = place(weights.final_norm, config_.final_norm);
    head = config_.tied_head ? token_embedding
                             : place(weights.own_head, vocabulary_format(config_, weights.own_head));
  }

  Layer<T> place(const LayerWeights& layer, const LayerConfig& own) {
    const auto product = [&](const Tensor& matrix, const Tensor& bias) {
      Product<T> placed = place(matrix, layer_format(config_, matrix));
      placed.bias = place(bias).data;
      return placed;
    };
    return {own,
            {},
            place(layer.attention_norm, true),
            product(layer.qkv, layer.qkv_bias),
            {place(layer.query_norm_gain).data, place(layer.key_norm_gain).data, config_.norm_epsilon},
            product(layer.attention_output, layer.attention_output_bias),
            place(layer.attention_output_norm, own.output_norms),
            place(layer.mlp_norm, true),
            product(layer.mlp_up, layer.mlp_up_bias),
            product(layer.mlp_down, layer.mlp_down_bias),
            place(layer.mlp_output_norm, own.output_norms)};
  }

  Norm<T> place(const NormWeights& norm, bool exists) {
    if (!exists) return {NormKind::none};
    return {config_.norm, place(norm.gain).data, place(norm.bias).data, config_.norm_epsilon};
  }

  MatrixView<const T> place(const Tensor& tensor) {
    if (tensor.empty()) return {};
    const int columns = padded(tensor.columns());
    const MatrixView<T> dense{take<T>(static_cast<std::size_t>(tensor.rows()) * columns), tensor.rows(),
                              columns};
    uploader_ ? uploader_->fill(dense, tensor) : needs_.add({dense}, tensor);
    return dense;
  }

  Product<T> place(const Tensor& matrix, Format format) {
    if (format == Format::dense) return {place(matrix)};
    has_codes = true;
    Product<T> product{{nullptr, matrix.rows(), padded(matrix.columns())}, nullptr, format};
    with_coded(product, [&](const auto& coded) {
      product.codes = take<std::uint32_t>(coded.code_words(matrix.rows()));
      product.groups = take<std::uint32_t>(coded.group_words(matrix.rows()));
    });
    uploader_ ? uploader_->fill(product, matrix) : needs_.add(product, matrix);
    return product;
  }

  /// Each array starts a cache line. Null until there is memory.
  template <class Element>
  Element* take(std::size_t count) {
    const std::size_t start = std::exchange(used_, used_ + (sizeof(Element) * count + 127) / 128 * 128);
    return uploader_ ? reinterpret_cast<Element*>(storage_.data() + start) : nullptr;
  }

  void upload_frequencies(cudaStream_t stream) {
    const std::size_t stride = padded(config_.head_size());
    frequencies_.make_room(layers.size() * stride);
    for (std::size_t index = 0; index < layers.size(); ++index) {
      const std::optional<Rotary>& rotary = layers[index].config.rotary;
      if (!rotary) continue;
      const std::vector<float> frequencies = config_.frequencies(*rotary);
      float* place = frequencies_.data() + index * stride;
      copy(place, frequencies.data(), frequencies.size(), stream);
      layers[index].rope = {place, static_cast<int>(frequencies.size()), Pairing::half_split,
                            rotary->amplitude};
    }
  }

  const Config& config_;
  Buffer<char> storage_;
  std::size_t used_ = 0;
  typename Uploader<T>::Needs needs_;
  std::optional<Uploader<T>> uploader_;
  Buffer<float> frequencies_;
};

}  // namespace microgpt::detail::operators
