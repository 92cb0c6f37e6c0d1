// The CPU backend's copy of the weights, rounded as the config says.
#pragma once

#include <algorithm>
#include <vector>

#include "microgpt_cuda/backends/cpu/instruction_sets.hpp"
#include "microgpt_cuda/backends/cpu/pool.hpp"
#include "microgpt_cuda/backends/cpu/stored_matrix.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt::detail::cpu {

using Vector = std::vector<float>;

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
  Normalizer query_norm;
  Normalizer key_norm;
  Normalizer attention_output_norm;
  Normalizer mlp_output_norm;
};

/// What every pass reads.
struct Network {
  Config config;
  InstructionSet instructions;  ///< that decoders run it with
  StoredMatrix token_embedding;
  StoredMatrix position_embedding;
  std::vector<Layer> layers;
  Normalizer final_norm;
  Linear head;

  /// It runs with the widest instruction set that the processor has, up to `widest`.
  Network(const Model& model, Pool& pool, InstructionSet widest = InstructionSet::avx512)
      : config(model.config), instructions(std::min(widest, best_instruction_set())), layers(config.layers) {
    const Weights& weights = model.weights;
    const auto vocabulary = [&](const Tensor& matrix) {
      return StoredMatrix(matrix, config.type, vocabulary_format(config, matrix), pool);
    };
    token_embedding = vocabulary(weights.token_embedding);
    position_embedding = {weights.position_embedding, config.type};
    pool.split(config.layers, config.parameters() / config.layers, [&](int first, int end) {
      for (int index = first; index < end; ++index) layers[index] = copy(weights.layers[index]);
    });
    final_norm = copy(weights.final_norm);
    head.matrix = config.tied_head ? token_embedding : vocabulary(weights.own_head);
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
    Pool alone(1);  // the threads are busy with a layer each
    return {{matrix, config.type, layer_format(config, matrix), alone}, copy(bias)};
  }

  Layer copy(const LayerWeights& layer) const {
    return {copy(layer.attention_norm),
            copy(layer.qkv, layer.qkv_bias),
            copy(layer.attention_output, layer.attention_output_bias),
            copy(layer.mlp_norm),
            copy(layer.mlp_up, layer.mlp_up_bias),
            copy(layer.mlp_down, layer.mlp_down_bias),
            {NormKind::rms, config.norm_epsilon, copy(layer.query_norm_gain)},
            {NormKind::rms, config.norm_epsilon, copy(layer.key_norm_gain)},
            copy(layer.attention_output_norm),
            copy(layer.mlp_output_norm)};
  }
};

}  // namespace microgpt::detail::cpu
