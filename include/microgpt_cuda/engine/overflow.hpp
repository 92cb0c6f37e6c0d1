// What to say of logits that are not finite.
#pragma once

#include <cmath>
#include <string>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/sampling.hpp"
#include "microgpt_cuda/model/config.hpp"

namespace microgpt::detail {

inline std::string overflow_remedy(const Config& config) {
  return config.type == ElementType::f16
             ? "the model's values are too large for f16, so run it in bf16 or f32"
             : "the model's weights are too large";
}

inline void require_finite(double log_probability, const Config& config) {
  if (!std::isfinite(log_probability))
    throw NumericError("the logits are not finite; " + overflow_remedy(config));
}

/// For a draw that gave `no_token`.
inline NumericError failed_draw(const Config& config, Draw draw) {
  return NumericError{message("the logits of sample ", draw.sample, " at position ", draw.position,
                              " are NaN or all minus infinity; ", overflow_remedy(config))};
}

}  // namespace microgpt::detail
