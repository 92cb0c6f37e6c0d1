#pragma once

#include <cmath>

#include "microgpt_cuda/core/macros.hpp"

namespace microgpt::detail {

/// The whole number from `least` to `most`, which are whole, that is nearest to `value`; the even one on a
/// tie, and `least` for NaN. On the host, fminf and fmaxf would each be a call.
MICROGPT_HOST_DEVICE inline int nearest_within(float value, float least, float most) {
  value = value > least ? value : least;
  return static_cast<int>(rintf(value < most ? value : most));
}

}  // namespace microgpt::detail
