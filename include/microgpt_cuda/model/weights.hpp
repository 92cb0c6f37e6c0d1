#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/config.hpp"
#include "microgpt_cuda/model/tensor.hpp"

namespace microgpt {

// A tensor that the config does not call for is empty.

struct NormWeights {
  Tensor gain;  ///< [1, width]
  Tensor bias;  ///< [1, width]
};

/// Every matrix is [out, in], and its bias [1, out].
struct LayerWeights {
  NormWeights attention_norm;
  Tensor qkv;  ///< [qkv_width, width]: the queries' rows, then the keys', then the values'
  Tensor qkv_bias;
  Tensor attention_output;  ///< [width, query_width]
  Tensor attention_output_bias;
  NormWeights mlp_norm;
  Tensor mlp_up;  ///< [up_width, width]: in a gated MLP the gates' rows come first
  Tensor mlp_up_bias;
  Tensor mlp_down;  ///< [width, mlp_width]
  Tensor mlp_down_bias;

  Tensor query_norm_gain = {};  ///< [1, head_size], with `LayerConfig::head_norms`
  Tensor key_norm_gain = {};
  NormWeights attention_output_norm = {};  ///< with `LayerConfig::output_norms`
  NormWeights mlp_output_norm = {};
};

struct Weights {
  Tensor token_embedding;     ///< [vocabulary, width]
  Tensor position_embedding;  ///< [context, width], unless positions are rotary
  std::vector<LayerWeights> layers;
  NormWeights final_norm;
  Tensor own_head;  ///< [vocabulary, width], unless the head is tied

  const Tensor& head() const { return own_head.empty() ? token_embedding : own_head; }
};

namespace detail {

/// The format that drivers keep one of a layer's matrices in. In f32 they keep all dense.
inline Format layer_format(const Config& config, const Tensor& matrix) {
  if (config.type == ElementType::f32) return Format::dense;
  return config.int4_layers ? Format::w4 : config.format.value_or(matrix.format());
}

/// The same for the token embedding or the head, which lose too much by being rounded to 4 bits.
inline Format vocabulary_format(const Config& config, const Tensor& matrix) {
  if (config.type == ElementType::f32) return Format::dense;
  if (!config.format || config.format == Format::w4) return matrix.format();
  return std::max(*config.format, std::min(Format::w8, matrix.format()));
}

/// Whether `format` takes the stored codes of `matrix` as they are. Otherwise its weights are rounded.
inline bool keeps_codes(Format format, const Tensor& matrix) {
  return format != Format::dense && format >= matrix.format();
}

/// Calls `visit(name, tensor, rows, columns)` for each tensor, with the shape that `config` asks of it:
/// [0, 0] for none.
template <class AnyWeights, class Visit>
void for_each_tensor(const Config& config, AnyWeights& weights, Visit visit) {
  const auto optional = [&](bool wanted, const std::string& name, auto& tensor, int rows, int columns) {
    visit(name, tensor, wanted ? rows : 0, wanted ? columns : 0);
  };
  const auto norm = [&](bool wanted, const std::string& name, auto& tensors) {
    optional(wanted && config.norm_gain, name + ".gain", tensors.gain, 1, config.width);
    optional(wanted && config.norm_bias, name + ".bias", tensors.bias, 1, config.width);
  };
  visit("token_embedding", weights.token_embedding, config.vocabulary, config.width);
  optional(!config.rotary, "position_embedding", weights.position_embedding, config.context, config.width);
  for (std::size_t index = 0; index < weights.layers.size(); ++index) {
    auto& layer = weights.layers[index];
    const std::string prefix = message("layers[", index, "].");
    const auto product = [&](const char* name, auto& matrix, bool has_bias, auto& bias, int out, int in) {
      visit(prefix + name, matrix, out, in);
      optional(has_bias, prefix + name + "_bias", bias, 1, out);
    };
    norm(true, prefix + "attention_norm", layer.attention_norm);
    product("qkv", layer.qkv, config.qkv_bias, layer.qkv_bias, config.qkv_width(), config.width);
    product("attention_output", layer.attention_output, config.attention_output_bias,
            layer.attention_output_bias, config.width, config.query_width());
    norm(true, prefix + "mlp_norm", layer.mlp_norm);
    product("mlp_up", layer.mlp_up, config.mlp_bias, layer.mlp_up_bias, config.up_width(), config.width);
    product("mlp_down", layer.mlp_down, config.mlp_bias, layer.mlp_down_bias, config.width, config.mlp_width);
    const LayerConfig own = config.layer(static_cast<int>(index));
    optional(own.head_norms, prefix + "query_norm_gain", layer.query_norm_gain, 1, config.head_size());
    optional(own.head_norms, prefix + "key_norm_gain", layer.key_norm_gain, 1, config.head_size());
    norm(own.output_norms, prefix + "attention_output_norm", layer.attention_output_norm);
    norm(own.output_norms, prefix + "mlp_output_norm", layer.mlp_output_norm);
  }
  norm(config.final_norm, "final_norm", weights.final_norm);
  optional(!config.tied_head, "own_head", weights.own_head, config.vocabulary, config.width);
}

/// Throws a ModelError unless the elements of `part` are finite.
template <class T>
void require_finite(const std::string& name, const Tensor::Part& part, int columns) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint16_t>;
  const auto exponent = bit_cast<Bits>(from_float<T>(infinity));
  const std::size_t count = static_cast<std::size_t>(part.rows) * columns;
  Bits highest = 0;  // a loop with no exit vectorises
  for (std::size_t i = 0; i < count; ++i) highest = std::max<Bits>(highest, part.element<Bits>(i) & exponent);
  if (highest != exponent) return;
  std::size_t bad = 0;
  while ((part.element<Bits>(bad) & exponent) != exponent) ++bad;
  const std::size_t stored_columns = part.transposed ? part.rows : columns;
  throw ModelError(message("tensor ", part.name.empty() ? name : quote(part.name), " holds ",
                           std::isnan(to_float(part.element<T>(bad))) ? "NaN" : "infinity", " at [",
                           bad / stored_columns, ", ", bad % stored_columns,
                           "]; train or export the model again"));
}

/// The same for a packed one.
inline void require_finite_scales(const std::string& name, const Tensor::Part& part, int columns) {
  const Packing& packing = *part.packing;
  const std::size_t blocks = static_cast<std::size_t>(part.rows) * columns / packing.weights;
  const char* first = part.address(0) + packing.scales_at;
  for (std::size_t block = 0; block < blocks; ++block) {
    const char* scales = first + block * packing.bytes;
    for (int index = 0; index < packing.scales; ++index) {
      Half scale;
      std::memcpy(&scale, scales + index * sizeof scale, sizeof scale);
      if ((scale.bits & 0x7C00) != 0x7C00) continue;  // the exponent of NaN and infinity
      throw ModelError(message("tensor ", part.name.empty() ? name : quote(part.name), " has a ",
                               packing.name, " block whose scale is ",
                               std::isnan(to_float(scale)) ? "NaN" : "infinity",
                               "; download or quantise the model again"));
    }
  }
}

/// Throws a ModelError unless `tensor` has this shape and only finite values.
inline void validate_tensor(const std::string& name, const Tensor& tensor, int rows, int columns) {
  if (tensor.rows() != rows || tensor.columns() != columns) {
    throw ModelError(message("tensor ", name, " has shape [", tensor.rows(), ", ", tensor.columns(),
                             "], but the model's config needs [", rows, ", ", columns, "]"));
  }
  for (const Tensor::Part& part : tensor.parts()) {
    if (part.packing != nullptr) {
      require_finite_scales(name, part, columns);
    } else {
      with_element(part.type, [&](auto element) { require_finite<decltype(element)>(name, part, columns); });
    }
    part.done_reading(columns);
  }
}

/// Throws a ModelError that names the first tensor that does not fit `config` or is not finite.
inline void validate_weights(const Config& config, const Weights& weights) {
  if (weights.layers.size() != static_cast<std::size_t>(config.layers)) {
    throw ModelError(message("the weights have ", weights.layers.size(),
                             " layers, but the model's config has ", config.layers));
  }
  for_each_tensor(config, weights, validate_tensor);
}

}  // namespace detail
}  // namespace microgpt
