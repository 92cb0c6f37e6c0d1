// The format of 8-bit weights, in which weight = scale x code. Each row has a scale for every 32 columns.
#pragma once

#include "microgpt_cuda/core/elements.hpp"
#include "microgpt_cuda/core/nearest.hpp"

namespace microgpt::detail {

struct Int8Group {
  static constexpr int size = 32;
  static constexpr float highest_code = 127;

  Half stored_scale;

  /// Even steps from -`largest` to `largest`. The host and the GPU give the same bits here and in `code`.
  MICROGPT_HOST_DEVICE static Int8Group spanning(float largest) {
    return {from_float<Half>(largest / highest_code)};
  }

  /// That of the step nearest to `weight`.
  MICROGPT_HOST_DEVICE int code(float weight) const {
    if (scale() == 0) return 0;
    return nearest_within(weight / scale(), -highest_code, highest_code);
  }

  MICROGPT_HOST_DEVICE float scale() const { return to_float(stored_scale); }
};

}  // namespace microgpt::detail
