#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/config.hpp"

namespace microgpt {

/// A row-major matrix on the host.
struct Matrix {
  int rows = 0;
  int columns = 0;
  std::vector<float> values;

  Matrix() = default;
  /// All zeros.
  Matrix(int row_count, int column_count)
      : rows(row_count), columns(column_count), values(static_cast<std::size_t>(rows) * columns) {}

  float* row(int index) { return values.data() + static_cast<std::size_t>(index) * columns; }
  const float* row(int index) const { return values.data() + static_cast<std::size_t>(index) * columns; }
};

/// Every matrix is [out, in].
struct LayerWeights {
  Matrix qkv;               ///< [3 x width, width]: the queries' rows, then the keys', then the values'
  Matrix attention_output;  ///< [width, width]
  Matrix mlp_up;            ///< [mlp_width, width]
  Matrix mlp_down;          ///< [width, mlp_width]
};

struct Weights {
  Matrix token_embedding;     ///< [vocabulary, width]
  Matrix position_embedding;  ///< [context, width]
  std::vector<LayerWeights> layers;
  Matrix own_head;  ///< [vocabulary, width], or empty where the head is tied

  const Matrix& head() const { return own_head.values.empty() ? token_embedding : own_head; }
};

namespace detail {

/// Calls `visit(name, matrix, rows, columns)` for each matrix, with the shape that `config` asks of it.
template <class AnyWeights, class Visit>
void for_each_matrix(const Config& config, AnyWeights& weights, Visit visit) {
  visit("token_embedding", weights.token_embedding, config.vocabulary, config.width);
  visit("position_embedding", weights.position_embedding, config.context, config.width);
  for (std::size_t index = 0; index < weights.layers.size(); ++index) {
    auto& layer = weights.layers[index];
    const std::string prefix = message("layers[", index, "].");
    visit(prefix + "qkv", layer.qkv, 3 * config.width, config.width);
    visit(prefix + "attention_output", layer.attention_output, config.width, config.width);
    visit(prefix + "mlp_up", layer.mlp_up, config.mlp_width, config.width);
    visit(prefix + "mlp_down", layer.mlp_down, config.width, config.mlp_width);
  }
  visit("own_head", weights.own_head, config.tied_head ? 0 : config.vocabulary,
        config.tied_head ? 0 : config.width);
}

/// Throws a ModelError unless `matrix` has this shape and only finite values.
inline void validate_matrix(const std::string& name, const Matrix& matrix, int rows, int columns) {
  if (matrix.rows != rows || matrix.columns != columns) {
    throw ModelError(message("tensor ", name, " has shape [", matrix.rows, ", ", matrix.columns,
                             "], but the model's config needs [", rows, ", ", columns, "]"));
  }
  const auto& values = matrix.values;
  if (values.size() != static_cast<std::size_t>(rows) * columns) {
    throw ModelError(
        message("tensor ", name, " holds ", values.size(), " values, not ", rows, " x ", columns));
  }
  const auto bad = std::find_if(values.begin(), values.end(), [](float x) { return !std::isfinite(x); });
  if (bad != values.end()) {
    const auto index = bad - values.begin();
    throw ModelError(message("tensor ", name, " holds ", std::isnan(*bad) ? "NaN" : "infinity", " at [",
                             index / columns, ", ", index % columns, "]; train or export the model again"));
  }
}

}  // namespace detail

/// Throws a ModelError that names the first matrix that does not fit `config` or is not finite.
inline void validate(const Config& config, const Weights& weights) {
  if (weights.layers.size() != static_cast<std::size_t>(config.layers)) {
    throw ModelError(detail::message("the weights have ", weights.layers.size(),
                                     " layers, but the model's config has ", config.layers));
  }
  detail::for_each_matrix(config, weights, detail::validate_matrix);
}

}  // namespace microgpt
