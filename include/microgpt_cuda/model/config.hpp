#pragma once

#include <cmath>
#include <cstdint>
#include <string>

#include "microgpt_cuda/core/activation.hpp"
#include "microgpt_cuda/core/errors.hpp"

namespace microgpt {

/// A decoder's shape and options. The defaults are Karpathy's microGPT.
struct Config {
  /// The largest value of any one size, which keeps their sums and small multiples inside an int.
  static constexpr int max_size = 1 << 20;

  int layers = 1;
  int width = 16;  ///< of the residual stream
  int heads = 4;
  int mlp_width = 64;
  int context = 16;  ///< the most tokens that the model can be fed
  int vocabulary = 27;
  int start_token = 26;  ///< goes before a text
  int end_token = 26;    ///< ends a sample
  Activation activation = Activation::relu;
  bool embedding_norm = true;  ///< whether RMSNorm follows the embedding
  bool tied_head = false;      ///< whether the token embedding is the output head too
  float norm_epsilon = 1e-5F;

  int head_size() const { return width / heads; }

  std::int64_t parameters() const {
    const std::int64_t layer_rows = std::int64_t{4} * width + std::int64_t{2} * mlp_width;
    return (std::int64_t{vocabulary} * (tied_head ? 1 : 2) + context + layers * layer_rows) * width;
  }

  /// Floats in one stream's keys and values.
  std::int64_t cache_size() const { return std::int64_t{2} * layers * context * width; }
};

/// The shape in words.
inline std::string describe(const Config& config) {
  return detail::message(config.layers, config.layers == 1 ? " layer" : " layers", ", width ", config.width,
                         ", ", config.heads, config.heads == 1 ? " head" : " heads", ", MLP width ",
                         config.mlp_width, ", context ", config.context, ", vocabulary ", config.vocabulary);
}

/// Throws a ModelError that names the first value that no model can have.
inline void validate(const Config& config) {
  const auto require_range = [](const char* name, int value, int lowest, int highest) {
    if (value < lowest || value > highest) {
      throw ModelError(detail::message(name, " is ", value, ", but must be from ", lowest, " to ", highest));
    }
  };
  require_range("layers", config.layers, 1, Config::max_size);
  require_range("width", config.width, 1, Config::max_size);
  require_range("heads", config.heads, 1, config.width);
  require_range("mlp_width", config.mlp_width, 1, Config::max_size);
  require_range("context", config.context, 1, Config::max_size);
  require_range("vocabulary", config.vocabulary, 1, Config::max_size);
  require_range("start_token", config.start_token, 0, config.vocabulary - 1);
  require_range("end_token", config.end_token, 0, config.vocabulary - 1);
  if (config.width % config.heads != 0) {
    throw ModelError(detail::message(config.heads, " heads do not divide the width of ", config.width));
  }
  if (!std::isnormal(config.norm_epsilon) || config.norm_epsilon < 0) {
    throw ModelError(detail::message("norm_epsilon is ", config.norm_epsilon, ", but must be positive"));
  }
}

}  // namespace microgpt
