#pragma once

#include "microgpt_cuda/core/macros.hpp"

namespace microgpt {

enum class NormKind {
  rms,    ///< x / sqrt(mean(x^2) + epsilon)
  layer,  ///< the same, after the mean is taken out of x
  none,   ///< x as it is, with no gain or bias
};

namespace detail {

/// Whether the norm takes the mean out first.
MICROGPT_HOST_DEVICE constexpr bool centres(NormKind kind) {
  switch (kind) {
    case NormKind::layer:
      return true;
    case NormKind::rms:
    case NormKind::none:
      break;
  }
  return false;
}

}  // namespace detail

/// A norm whose result is multiplied by `gain` and then has `bias` added. Each is a row, or null for none.
template <class T>
struct Norm {
  NormKind kind = NormKind::rms;
  const T* gain = nullptr;
  const T* bias = nullptr;
  float epsilon = 1e-5F;
};

}  // namespace microgpt
