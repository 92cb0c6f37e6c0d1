// A one-layer model laid out for a thread a stream. All that comes before attention depends on the token and
// its position alone, and is a table; folded/weights.hpp works it out.
#pragma once

#include <algorithm>
#include <vector>

#include "microgpt_cuda/drivers/folded/weights.hpp"

namespace microgpt::detail::threaded {

/// Attention's output projection. It is a kernel parameter, and so comes through the constant cache, which is
/// too small for the rest.
template <class Shape>
struct Projection {
  float rows[Shape::width][Shape::width];  ///< [in, out]
};

/// The weights after that, for shared memory. All lanes read the same row at once, in pieces of 16 bytes.
template <class Shape>
struct alignas(16) Products {
  struct {
    float up[Shape::width];
    float down[Shape::width];
  } hidden[Shape::mlp_width];
  float head[round_up(Shape::vocabulary, 4)][Shape::width];
};

/// What a step reads once, from global memory.
template <class Shape>
struct alignas(16) Start {
  float query[Shape::width];  ///< scaled so that scores are in base 2
  float residual[Shape::width];
};

/// What every later step reads again, from shared memory. A stream's KV cache is only a list of these.
template <class Shape>
struct alignas(16) KeyValue {
  float key[Shape::width];
  float value[Shape::width];
  float padding[4];  ///< spreads the entries over the banks
};

template <class Shape>
struct Tables {
  Projection<Shape> projection{};
  Products<Shape> products{};
  std::vector<Start<Shape>> starts;         ///< [context, vocabulary]
  std::vector<KeyValue<Shape>> key_values;  ///< the same

  Tables(const Model& model, const folded::FoldedWeights<Shape>& folded) {
    const LayerWeights& layer = model.weights.layers[0];
    for (int i = 0; i < Shape::width; ++i) {
      for (int in = 0; in < Shape::width; ++in) projection.rows[in][i] = layer.attention_output.at(i, in);
      for (int unit = 0; unit < Shape::mlp_width; ++unit) {
        products.hidden[unit].up[i] = layer.mlp_up.at(unit, i);
        products.hidden[unit].down[i] = layer.mlp_down.at(i, unit);
      }
    }
    for (int token = 0; token < model.config.vocabulary; ++token) {
      for (int i = 0; i < Shape::width; ++i) products.head[token][i] = model.weights.head().at(token, i);
    }
    for (int position = 0; position < model.config.context; ++position) {
      for (int token = 0; token < model.config.vocabulary; ++token) {
        add_entry(folded.tokens[token], folded.positions[position], position);
      }
    }
  }

 private:
  void add_entry(const folded::TokenTable<Shape>& token, const folded::Images<Shape>& place, int position) {
    Start<Shape>& start = starts.emplace_back();
    KeyValue<Shape>& entry = key_values.emplace_back();
    const folded::Scales scales = token.scales[position];
    for (int i = 0; i < Shape::width; ++i) {
      const int unit = folded::first_residual_unit<Shape> + i;
      start.query[i] = token.query[position][i];
      start.residual[i] = scales.residual * (token.images.unit[unit] + place.unit[unit]);
      entry.key[i] = scales.attention * (token.images.key[i] + place.key[i]);
      entry.value[i] = scales.attention * (token.images.value[i] + place.value[i]);
    }
  }
};

}  // namespace microgpt::detail::threaded
