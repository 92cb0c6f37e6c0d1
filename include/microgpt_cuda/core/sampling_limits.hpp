#pragma once

#include <cmath>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/sampling.hpp"

namespace microgpt {

/// Throws an ArgumentError that names the first setting that is out of range.
inline void validate(const Sampling& sampling) {
  const auto [temperature, top_k, top_p, seed, min_p] = sampling;
  detail::require_setting(temperature >= 0 && temperature <= Sampling::max_temperature, "the temperature",
                          temperature, "from 0 (greedy) to 1e30");
  detail::require_setting(top_k >= 0, "top-k", top_k, "0 (off) or more");
  detail::require_setting(top_p >= 0 && top_p <= 1, "top-p", top_p, "from 0 to 1 (off)");
  detail::require_setting(min_p >= 0 && min_p <= 1, "min-p", min_p, "from 0 (off) to 1");
}

namespace detail {

/// Logits are divided by it, so a subnormal one is refused as 0 is.
inline void validate_repetition_penalty(float penalty) {
  require_setting(penalty > 0 && std::isnormal(penalty), "the repetition penalty", penalty,
                  "above 0 (1 is off)");
}

}  // namespace detail
}  // namespace microgpt
