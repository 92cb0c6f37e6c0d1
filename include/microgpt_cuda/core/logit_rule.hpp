#pragma once

#include <cmath>

#include "microgpt_cuda/core/macros.hpp"

namespace microgpt::detail {

/// What a model does to each output of its head to make it a logit, on every backend.
struct LogitRule {
  float cap = 0;  ///< as `Config::logit_cap`

  MICROGPT_HOST_DEVICE bool changes_nothing() const { return cap == 0; }

  /// An overflow becomes NaN, so that the sampler reports it.
  MICROGPT_HOST_DEVICE float operator()(float output) const {
    return cap == 0 ? output : cap * tanhf(output / cap) + 0 * output;
  }
};

}  // namespace microgpt::detail
