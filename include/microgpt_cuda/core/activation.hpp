#pragma once

#include "microgpt_cuda/core/intrinsics.hpp"
#include "microgpt_cuda/core/macros.hpp"

namespace microgpt {

/// The function between an MLP's two products.
enum class Activation {
  relu,
  relu2,  ///< ReLU, squared
};

/// Applies `activation` to `x`. NaN stays NaN, so that an overflow reaches the sampler and is reported.
MICROGPT_HOST_DEVICE inline float activate(Activation activation, float x) {
  const float positive = detail::positive_part(x);
  return positive * (activation == Activation::relu2 ? positive : 1);
}

/// The name that files and the command line use.
constexpr const char* name(Activation activation) {
  return activation == Activation::relu2 ? "relu2" : "relu";
}

}  // namespace microgpt
