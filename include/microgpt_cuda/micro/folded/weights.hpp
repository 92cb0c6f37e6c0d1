// What the folded kernel precomputes from a one-layer model's weights, in double precision.
//
// With e = wte[token] + wpe[position], RMSNorm only multiplies e by a number that depends on (token,
// position). So any linear map of the normed e is that number times (map of wte[token] + map of
// wpe[position]): two table rows. With `a` for attention's output, the rest of the model is
//
//   x      = x0 + Wo a                                the residual stream, where x0 is the normed e
//   hidden = activation(Up x0 + (Up Wo) a)            the MLP's norm is left out here...
//   logits = Head x + scale(x) (Head Down) hidden     ...and put back here
//
// since relu(s v) = s relu(v) for s > 0. That is two products deep where the model as written has five.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <vector>

#include "microgpt_cuda/core/intrinsics.hpp"
#include "microgpt_cuda/core/size.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt::detail::folded {

/// The first product's outputs are "units": the MLP's hidden values, then the residual stream.
/// Zeros pad each kind to whole groups.
inline constexpr int group_size = 16;
template <class Shape>
inline constexpr int first_residual_unit = round_up(Shape::mlp_width, group_size);
template <class Shape>
inline constexpr int unit_count = first_residual_unit<Shape> + round_up(Shape::width, group_size);

/// The linear maps of one row of wte or of wpe.
template <class Shape>
struct alignas(16) Images {
  float key[Shape::width];
  float value[Shape::width];
  float unit[unit_count<Shape>];
};

/// The numbers by which the norms multiply e.
struct alignas(8) Scales {
  float residual;   ///< for x0
  float attention;  ///< for the keys and values
};

/// All that a step looks up by its token. Attention scores are in base 2 and include 1 / sqrt(head size).
template <class Shape>
struct TokenTable {
  Images<Shape> images;
  float query[Shape::context][Shape::width];      ///< whole, since a step can do nothing until it has this
  float own_score[Shape::context][Shape::heads];  ///< the query times the same token's key
  Scales scales[Shape::context];
};

template <class Shape>
struct FoldedWeights {
  TokenTable<Shape> tokens[Shape::vocabulary];
  Images<Shape> positions[Shape::context];
  float attention_to_unit[unit_count<Shape>][Shape::width];   ///< Up Wo, then Wo
  float unit_to_logit[unit_count<Shape>][Shape::vocabulary];  ///< Head Down, then Head; a column a token
};

using Doubles = std::vector<double>;

inline Doubles row_of(const Tensor& matrix, int row) {
  Doubles result(matrix.columns());
  for (int column = 0; column < matrix.columns(); ++column) result[column] = matrix.at(row, column);
  return result;
}

inline Doubles column_of(const Tensor& matrix, int column) {
  Doubles result(matrix.rows());
  for (int row = 0; row < matrix.rows(); ++row) result[row] = matrix.at(row, column);
  return result;
}

inline Doubles times(const Tensor& matrix, const Doubles& x) {
  Doubles result(matrix.rows());
  for (int row = 0; row < matrix.rows(); ++row)
    result[row] = std::inner_product(x.begin(), x.end(), row_of(matrix, row).begin(), 0.0);
  return result;
}

/// What adding `x` to the residual stream adds to each unit.
template <class Shape>
Doubles to_units(const LayerWeights& layer, const Doubles& x) {
  Doubles units = times(layer.mlp_up, x);
  units.resize(unit_count<Shape>);
  std::copy(x.begin(), x.end(), units.begin() + first_residual_unit<Shape>);
  return units;
}

template <class Shape>
Images<Shape> images_of(const LayerWeights& layer, const Doubles& embedding) {
  const Doubles qkv = times(layer.qkv, embedding);
  Images<Shape> images{};
  std::copy_n(&qkv[Shape::width], Shape::width, images.key);
  std::copy_n(&qkv[2 * Shape::width], Shape::width, images.value);
  std::copy_n(to_units<Shape>(layer, embedding).begin(), unit_count<Shape>, images.unit);
  return images;
}

template <class Shape>
void fill_table(TokenTable<Shape>& table, const Model& model, int token) {
  const Config& config = model.config;
  const LayerWeights& layer = model.weights.layers[0];
  table.images = images_of<Shape>(layer, row_of(model.weights.token_embedding, token));
  for (int position = 0; position < config.context; ++position) {
    Doubles e = row_of(model.weights.token_embedding, token);
    for (int i = 0; i < Shape::width; ++i) e[i] += model.weights.position_embedding.at(position, i);
    const double mean_square = std::inner_product(e.begin(), e.end(), e.begin(), 0.0) / Shape::width;
    const double residual = config.embedding_norm ? 1 / std::sqrt(mean_square + config.norm_epsilon) : 1;
    const double attention = residual / std::sqrt(residual * residual * mean_square + config.norm_epsilon);
    table.scales[position] = {static_cast<float>(residual), static_cast<float>(attention)};

    const Doubles qkv = times(layer.qkv, e);
    for (int head = 0; head < Shape::heads; ++head) {
      double own_score = 0;
      for (int i = head * Shape::head_size; i < (head + 1) * Shape::head_size; ++i) {
        const double query = attention * qkv[i] * log2_e / std::sqrt(Shape::head_size);
        table.query[position][i] = static_cast<float>(query);
        own_score += query * attention * qkv[Shape::width + i];
      }
      table.own_score[position][head] = static_cast<float>(own_score);
    }
  }
}

/// `model` must fit `Shape`. Tokens and positions that it lacks are zero.
template <class Shape>
std::unique_ptr<FoldedWeights<Shape>> fold(const Model& model) {
  const Weights& weights = model.weights;
  const LayerWeights& layer = weights.layers[0];
  auto folded = std::make_unique<FoldedWeights<Shape>>();
  for (int token = 0; token < model.config.vocabulary; ++token)
    fill_table(folded->tokens[token], model, token);
  for (int position = 0; position < model.config.context; ++position) {
    folded->positions[position] = images_of<Shape>(layer, row_of(weights.position_embedding, position));
  }
  const auto set_logits = [&](int unit, const Doubles& logits) {
    std::copy(logits.begin(), logits.end(), folded->unit_to_logit[unit]);
  };
  for (int i = 0; i < Shape::mlp_width; ++i)
    set_logits(i, times(weights.head(), column_of(layer.mlp_down, i)));
  for (int i = 0; i < Shape::width; ++i) {
    set_logits(first_residual_unit<Shape> + i, column_of(weights.head(), i));
    const Doubles units = to_units<Shape>(layer, column_of(layer.attention_output, i));
    for (int unit = 0; unit < unit_count<Shape>; ++unit) {
      folded->attention_to_unit[unit][i] = static_cast<float>(units[unit]);
    }
  }
  return folded;
}

}  // namespace microgpt::detail::folded
