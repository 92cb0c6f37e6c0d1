// A one-layer model laid out for a thread a stream. All that comes before attention depends on the token and
// its position alone, and is a table; folded/weights.hpp works it out.
#pragma once

#include <algorithm>
#include <vector>

#include "microgpt_cuda/micro/folded/weights.hpp"

namespace microgpt::detail::threaded {

/// Hidden units and logits are made this many at a time: a 16-byte load's weights, and a Philox run's noise.
inline constexpr int group_size = 4;

// The matrices are [in, out], and all lanes read the same weights at once.

/// A kernel parameter, and so read through the constant cache, which spares shared memory some of its load.
template <class Shape>
struct Constants {
  float attention_output[Shape::width][Shape::width];
  struct {
    float mask[group_size];  ///< 0 for a token, and minus infinity past the vocabulary
    float weights[Shape::width][group_size];
  } head[pieces(Shape::vocabulary, group_size)];
};

/// For shared memory: with these too, the constant cache would overflow.
template <class Shape>
struct alignas(16) Mlp {
  struct {
    float up[Shape::width][group_size];
    float down[group_size][Shape::width];
  } groups[pieces(Shape::mlp_width, group_size)];
};

/// What a step reads once.
template <class Shape>
struct alignas(16) Start {
  float query[Shape::width];  ///< scaled so that scores are in base 2
  float residual[Shape::width];
  float own_score[Shape::heads];  ///< the query times the same token's key
};

/// What every later step reads again. A stream's KV cache is only a list of these.
template <class Shape>
struct alignas(16) KeyValue {
  float key[Shape::width];
  float value[Shape::width];
  float padding[4];  ///< spreads the entries over the banks
};

template <class Shape>
struct Tables {
  Constants<Shape> constants{};
  Mlp<Shape> mlp{};
  std::vector<Start<Shape>> starts;         ///< [context, vocabulary]
  std::vector<KeyValue<Shape>> key_values;  ///< the same

  Tables(const Model& model, const folded::FoldedWeights<Shape>& folded) {
    const LayerWeights& layer = model.weights.layers[0];
    for (int i = 0; i < Shape::width; ++i) {
      for (int in = 0; in < Shape::width; ++in)
        constants.attention_output[in][i] = layer.attention_output.at(i, in);
      for (int unit = 0; unit < Shape::mlp_width; ++unit) {
        auto& group = mlp.groups[unit / group_size];
        group.up[i][unit % group_size] = layer.mlp_up.at(unit, i);
        group.down[unit % group_size][i] = layer.mlp_down.at(i, unit);
      }
    }
    for (auto& group : constants.head) std::fill_n(group.mask, group_size, -infinity);
    for (int token = 0; token < model.config.vocabulary; ++token) {
      auto& group = constants.head[token / group_size];
      group.mask[token % group_size] = 0;
      for (int i = 0; i < Shape::width; ++i)
        group.weights[i][token % group_size] = model.weights.head().at(token, i);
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
    std::copy_n(token.own_score[position], Shape::heads, start.own_score);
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
