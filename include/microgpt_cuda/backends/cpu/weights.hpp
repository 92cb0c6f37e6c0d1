// The CPU driver's copy of the weights, rounded as the config says.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

#include "microgpt_cuda/backends/cpu/int4_block.hpp"
#include "microgpt_cuda/backends/cpu/pool.hpp"
#include "microgpt_cuda/core/size.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt::detail::cpu {

using Vector = std::vector<float>;

/// A matrix that is kept in any element type or in 4 bits, and read as floats. Its copies share their memory.
/// It is cut into bands of rows, each stored column by column, so that a product works on all of a band's
/// sums side by side in vector registers. Rows of zeros fill up the last band.
class StoredMatrix {
 public:
  static constexpr int band_rows = 32;
  /// A band is read in blocks, which stay in the nearest cache. In 4 bits each row of a block is a group.
  static constexpr int block_columns = Int4Shape{}.group_size;

  StoredMatrix() = default;
  StoredMatrix(const Tensor& tensor, ElementType type)
      : rows_(tensor.rows()), columns_(tensor.columns()), type_(type) {
    with_element(type, [&](auto element) { store<decltype(element)>(tensor); });
  }

  int rows() const { return rows_; }
  int bands() const { return pieces(rows_, band_rows); }

  /// The width of the block that starts at column `first`.
  int block_width(int first) const { return std::min(block_columns, columns_ - first); }

  /// That block of a band, as [block_width, band_rows]. Narrower weights are widened into `scratch`.
  const float* block(int band, int first, Vector& scratch) const {
    if (type_ == ElementType::f32) return column<float>(band, first);
    scratch.resize(static_cast<std::size_t>(block_width(first)) * band_rows);
    if (int4_blocks_) {
      (*int4_blocks_)[band * pieces(columns_, block_columns) + first / block_columns].widen(scratch.data());
      return scratch.data();
    }
    with_element(type_, [&](auto element) {
      const auto* stored = column<decltype(element)>(band, first);
      for (std::size_t i = 0; i < scratch.size(); ++i) scratch[i] = to_float(stored[i]);
    });
    return scratch.data();
  }

  /// Rounds 16-bit weights on to 4 bits, after which they can only be read in blocks.
  void quantize() {
    const auto blocks = std::make_shared<Int4Blocks>();
    Vector scratch;
    for (int band = 0; band < bands(); ++band) {
      for (int first = 0; first < columns_; first += block_columns)
        blocks->emplace_back(block(band, first, scratch), block_width(first));
    }
    int4_blocks_ = blocks;
    elements_.reset();
  }

  void add_row_to(float* x, int row) const {
    with_element(type_, [&](auto element) {
      const auto* stored = column<decltype(element)>(row / band_rows, 0) + row % band_rows;
      for (int i = 0; i < columns_; ++i) x[i] += to_float(stored[i * band_rows]);
    });
  }

 private:
  using Int4Blocks = std::vector<Int4Block<band_rows>>;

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
  std::shared_ptr<const Int4Blocks> int4_blocks_;  // in place of the elements, band by band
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

  Linear copy(const Tensor& matrix, const Tensor& bias) const {
    Linear linear{{matrix, config.type}, copy(bias)};
    if (config.int4_layers) linear.matrix.quantize();
    return linear;
  }

  Layer copy(const LayerWeights& layer) const {
    return {copy(layer.attention_norm),
            copy(layer.qkv, layer.qkv_bias),
            copy(layer.attention_output, layer.attention_output_bias),
            copy(layer.mlp_norm),
            copy(layer.mlp_up, layer.mlp_up_bias),
            copy(layer.mlp_down, layer.mlp_down_bias)};
  }
};

}  // namespace microgpt::detail::cpu
