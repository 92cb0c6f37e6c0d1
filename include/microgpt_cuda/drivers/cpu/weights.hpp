// The CPU driver's copy of the weights: aligned, row-major, and rounded to the config's type.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "microgpt_cuda/drivers/cpu/pool.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt::detail::cpu {

using Vector = std::vector<float>;

/// A matrix that is kept in any element type, and read as floats. Its copies share their memory.
class StoredMatrix {
 public:
  StoredMatrix() = default;
  StoredMatrix(const Tensor& tensor, ElementType type)
      : rows_(tensor.rows()), columns_(tensor.columns()), type_(type) {
    with_element(type, [&](auto element) {
      using T = decltype(element);
      const std::shared_ptr<T[]> elements(new T[tensor.size()]);
      tensor.copy_to(MatrixView<T>{elements.get(), rows_, columns_});
      elements_ = elements;
    });
  }

  int rows() const { return rows_; }
  int columns() const { return columns_; }

  /// A 16-bit row is widened into `scratch`.
  const float* row(int index, Vector& scratch) const {
    if (type_ == ElementType::f32) return stored_row<float>(index);
    scratch.resize(columns_);
    with_element(type_, [&](auto element) {
      const auto* stored = stored_row<decltype(element)>(index);
      for (int i = 0; i < columns_; ++i) scratch[i] = to_float(stored[i]);
    });
    return scratch.data();
  }

 private:
  template <class T>
  const T* stored_row(int index) const {
    return static_cast<const T*>(elements_.get()) + static_cast<std::size_t>(index) * columns_;
  }

  int rows_ = 0;
  int columns_ = 0;
  ElementType type_ = ElementType::f32;
  std::shared_ptr<const void> elements_;
};

/// A bias or a gain is empty where the model has none.
struct Linear {
  StoredMatrix matrix;  ///< [out, in]
  Vector bias;
};

struct Normalizer {
  NormKind kind = NormKind::rms;
  float epsilon = 0;
  Vector gain = {};
  Vector bias = {};
};

struct Layer {
  Normalizer attention_norm;
  Linear qkv;
  Linear attention_output;
  Normalizer mlp_norm;
  Linear mlp_up;
  Linear mlp_down;
};

/// What all of a driver's sequences read.
struct Network {
  Config config;
  StoredMatrix token_embedding;
  StoredMatrix position_embedding;
  Vector frequencies;  ///< of rotary positions
  std::vector<Layer> layers;
  Normalizer final_norm;
  Linear head;

  Network(const Model& model, Pool& pool) : config(model.config), layers(config.layers) {
    const Weights& weights = model.weights;
    token_embedding = {weights.token_embedding, config.type};
    position_embedding = {weights.position_embedding, config.type};
    if (config.rotary) frequencies = config.rotary->frequencies(config.head_size());
    pool.split(config.layers, config.parameters() / config.layers, [&](int first, int end) {
      for (int index = first; index < end; ++index) layers[index] = copy(weights.layers[index]);
    });
    final_norm = copy(weights.final_norm);
    head.matrix = config.tied_head ? token_embedding : StoredMatrix(weights.own_head, config.type);
  }

 private:
  Vector copy(const Tensor& row) const {
    Vector values = row.matrix().values;
    for (float& value : values)
      value = with_element(config.type, [&](auto element) { return rounded_to<decltype(element)>(value); });
    return values;
  }

  Normalizer copy(const NormWeights& norm) const {
    return {config.norm, config.norm_epsilon, copy(norm.gain), copy(norm.bias)};
  }

  Layer copy(const LayerWeights& layer) const {
    return {copy(layer.attention_norm),
            {{layer.qkv, config.type}, copy(layer.qkv_bias)},
            {{layer.attention_output, config.type}, copy(layer.attention_output_bias)},
            copy(layer.mlp_norm),
            {{layer.mlp_up, config.type}, copy(layer.mlp_up_bias)},
            {{layer.mlp_down, config.type}, copy(layer.mlp_down_bias)}};
  }
};

}  // namespace microgpt::detail::cpu
