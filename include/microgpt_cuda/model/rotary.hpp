#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"

namespace microgpt {

/// How RoPE's waves are slowed, so that a model reaches further than it was first trained to.
enum class RopeScaling {
  llama3,  ///< the long waves by `factor`, the short ones not at all, and a blend by frequency in between
  linear,  ///< all by `factor`
  yarn,    ///< as `llama3`, but the blend goes by the pair's index
};

/// Rotary positions (RoPE). Of the elements of a head that turn, each in the first half is paired to its
/// like in the second.
struct Rotary {
  float theta = 10000;

  float factor = 1;  ///< of the scaling; 1 is none
  // These two count a wave's turns over `original_context`. YaRN calls them beta_slow and beta_fast.
  float low_frequency_factor = 1;   ///< a wave that makes fewer is slowed fully
  float high_frequency_factor = 4;  ///< and one that makes more not at all
  int original_context = 8192;

  RopeScaling scaling = RopeScaling::llama3;
  bool whole_blend = true;           ///< whether YaRN's blend is widened to start and end at whole pairs
  float amplitude = 1;               ///< multiplies the elements that turn: YaRN's attention factor
  std::optional<int> own_size = {};  ///< how many of a head's first elements turn, where not all do

  int pairs(int head_size) const { return own_size.value_or(head_size) / 2; }

  /// Each pair's radians for a position. They are worked out in fp32, step by step as transformers does,
  /// since a position multiplies any difference.
  std::vector<float> frequencies(int head_size) const {
    std::vector<float> result(pairs(head_size));
    const auto size = static_cast<float>(2 * result.size());
    for (std::size_t pair = 0; pair < result.size(); ++pair) {
      const float plain = 1 / std::pow(theta, static_cast<float>(2 * pair) / size);
      const float unscaled = unscaled_share(static_cast<float>(pair), size, plain);
      const float blend = (1 - unscaled) * plain / factor + unscaled * plain;
      result[pair] = factor == 1 || unscaled >= 1 ? plain : unscaled <= 0 ? plain / factor : blend;
    }
    return result;
  }

  bool operator==(const Rotary& other) const {
    const auto members = [](const Rotary& of) {
      return std::tie(of.theta, of.factor, of.low_frequency_factor, of.high_frequency_factor,
                      of.original_context, of.scaling, of.whole_blend, of.amplitude, of.own_size);
    };
    return members(*this) == members(other);
  }

 private:
  static constexpr float full_turn = 6.2831853F;

  /// How much of a pair's `plain` frequency stays: all from 1 up, and none from 0 down.
  float unscaled_share(float pair, float size, float plain) const {
    if (scaling == RopeScaling::linear) return 0;
    if (scaling == RopeScaling::llama3) {
      const float turns = static_cast<float>(original_context) / (full_turn / plain);
      return (turns - low_frequency_factor) / (high_frequency_factor - low_frequency_factor);
    }
    const auto pair_that_makes = [&](double turns) {
      return size * std::log(original_context / (turns * full_turn)) / (2 * std::log(double{theta}));
    };
    const double fast = pair_that_makes(high_frequency_factor);
    const double slow = pair_that_makes(low_frequency_factor);
    const double first = std::max(whole_blend ? std::floor(fast) : fast, 0.0);
    const double last = std::min(whole_blend ? std::ceil(slow) : slow, size - 1.0);
    return static_cast<float>(1 - (pair - first) / (last == first ? 0.001 : last - first));
  }
};

namespace detail {

/// Throws a ModelError that names the first value that no model can have.
inline void validate_rotary(const Rotary& rotary, int head_size) {
  const auto require_above = [](const char* name, double value, double bound) {
    if (value > bound && std::isfinite(value)) return;
    throw ModelError(message("RoPE's ", name, " is ", value, ", but must be above ", bound));
  };
  if (!rotary.own_size && head_size % 2 != 0)
    throw ModelError(message("RoPE needs an even head size, not ", head_size));
  if (const int size = rotary.own_size.value_or(head_size); size < 2 || size > head_size || size % 2 != 0) {
    throw ModelError(message("RoPE turns ", size, " elements of a head of ", head_size,
                             ", but must turn an even number of them"));
  }
  require_above("amplitude", rotary.amplitude, 0);
  const bool is_yarn = rotary.scaling == RopeScaling::yarn;
  require_above("theta", rotary.theta, is_yarn ? 1 : 0);  // YaRN divides by its logarithm
  require_above("factor", rotary.factor, 0);
  require_above("low frequency factor", rotary.low_frequency_factor, 0);
  if (!is_yarn || rotary.high_frequency_factor != rotary.low_frequency_factor)  // its blend may be a step
    require_above("high frequency factor", rotary.high_frequency_factor, rotary.low_frequency_factor);
  require_above("original context", rotary.original_context, 0);
}

}  // namespace detail
}  // namespace microgpt
