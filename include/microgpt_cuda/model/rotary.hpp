#pragma once

#include <cmath>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"

namespace microgpt {

/// Rotary positions over the whole of each head, with element i paired to i + head_size / 2.
struct Rotary {
  float theta = 10000;

  // Llama 3's scaling, which slows the long waves by `factor`. A factor of 1 is none.
  float factor = 1;
  float low_frequency_factor = 1;   ///< waves longer than `original_context` over this are slowed fully
  float high_frequency_factor = 4;  ///< and those shorter than `original_context` over this not at all
  int original_context = 8192;

  /// Each pair's radians for a position. They are worked out in fp32, step by step as transformers does,
  /// since a position multiplies any difference.
  std::vector<float> frequencies(int head_size) const {
    std::vector<float> result(head_size / 2);
    for (int pair = 0; pair < head_size / 2; ++pair) {
      const float plain = 1 / std::pow(theta, static_cast<float>(2 * pair) / static_cast<float>(head_size));
      const float waves = static_cast<float>(original_context) / (6.2831853F / plain);
      const float unscaled = (waves - low_frequency_factor) / (high_frequency_factor - low_frequency_factor);
      const float blend = (1 - unscaled) * plain / factor + unscaled * plain;
      result[pair] = factor == 1 || unscaled >= 1 ? plain : unscaled <= 0 ? plain / factor : blend;
    }
    return result;
  }
};

namespace detail {

/// Throws a ModelError that names the first value that no model can have.
inline void validate_rotary(const Rotary& rotary, int head_size) {
  const auto require_above = [](const char* name, double value, double bound) {
    if (value > bound && std::isfinite(value)) return;
    throw ModelError(message("RoPE's ", name, " is ", value, ", but must be above ", bound));
  };
  if (head_size % 2 != 0) throw ModelError(message("RoPE needs an even head size, not ", head_size));
  require_above("theta", rotary.theta, 0);
  require_above("factor", rotary.factor, 0);
  require_above("low frequency factor", rotary.low_frequency_factor, 0);
  require_above("high frequency factor", rotary.high_frequency_factor, rotary.low_frequency_factor);
  require_above("original context", rotary.original_context, 0);
}

}  // namespace detail
}  // namespace microgpt
