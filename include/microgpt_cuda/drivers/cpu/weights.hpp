// The CPU driver's copy of the weights, rounded to the config's type.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "microgpt_cuda/core/size.hpp"
#include "microgpt_cuda/drivers/cpu/pool.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt::detail::cpu {

using Vector = std::vector<float>;

/// A matrix that is kept in any element type, and read as floats. Its copies share their memory.
/// It is cut into bands of rows, each stored column by column, so that a product works on all of a band's
/// sums side by side in vector registers. Rows of zeros fill up the last band.
class StoredMatrix {
 public:
  static constexpr int band_rows = 32;

  StoredMatrix() = default;
  StoredMatrix(const Tensor& tensor, ElementType type)
      : rows_(tensor.rows()), columns_(tensor.columns()), type_(type) {
    with_element(type, [&](auto element) { store<decltype(element)>(tensor); });
  }

  int rows() const { return rows_; }
  int bands() const { return pieces(rows_, band_rows); }

  /// `count` of a band's columns, as [count, band_rows]. 16-bit ones are widened into `scratch`.
  const float* columns(int band, int first, int count, Vector& scratch) const {
    if (type_ == ElementType::f32) return column<float>(band, first);
    scratch.resize(static_cast<std::size_t>(count) * band_rows);
    with_element(type_, [&](auto element) {
      const auto* stored = column<decltype(element)>(band, first);
      for (std::size_t i = 0; i < scratch.size(); ++i) scratch[i] = to_float(stored[i]);
    });
    return scratch.data();
  }

  void add_row_to(float* x, int row) const {
    with_element(type_, [&](auto element) {
      const auto* stored = column<decltype(element)>(row / band_rows, 0) + row % band_rows;
      for (int i = 0; i < columns_; ++i) x[i] += to_float(stored[i * band_rows]);
    });
  }

 private:
  template <class T>
  T* column(int band, int index) const {
    return static_cast<T*>(elements_.get()) + (static_cast<std::size_t>(band) * columns_ + index) * band_rows;
  }

  template <class T>
  void store(const Tensor& tensor) {
    elements_ = std::shared_ptr<T[]>(new T[static_cast<std::size_t>(bands()) * band_rows * columns_]());
    tensor.copy_to(MatrixView<T>{column<T>(0, 0), rows_, columns_});
    for (int band = 0; band < bands(); ++band) {
      const std::vector<T> by_rows(column<T>(band, 0), column<T>(band + 1, 0));
      for (int index = 0; index < columns_; ++index) {
        for (int row = 0; row < band_rows; ++row)
          column<T>(band, index)[row] = by_rows[row * columns_ + index];
      }
    }
  }

  int rows_ = 0;
  int columns_ = 0;
  ElementType type_ = ElementType::f32;
  std::shared_ptr<void> elements_;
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
