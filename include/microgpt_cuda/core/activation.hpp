#pragma once

#include <cmath>

#include "microgpt_cuda/core/intrinsics.hpp"
#include "microgpt_cuda/core/macros.hpp"

namespace microgpt {

/// The function between an MLP's two products.
enum class Activation {
  relu,
  relu2,      ///< ReLU, squared
  gelu,       ///< x times the normal distribution's CDF
  gelu_tanh,  ///< GPT-2's approximation of that
  silu,       ///< x times the logistic function
};

namespace detail {

/// ReLU or its square, with no branch.
MICROGPT_HOST_DEVICE inline float rectify(float x, bool squared) {
  const float positive = max_or_nan(x, 0);
  return positive * (squared ? positive : 1);
}

}  // namespace detail

/// Applies `activation` to `x`. NaN stays NaN, so that an overflow reaches the sampler and is reported.
MICROGPT_HOST_DEVICE inline float activate(Activation activation, float x) {
  // A new value fails to compile here. The branches below stay branches, since compilers do not move a switch
  // out of a loop over a row.
  switch (activation) {
    case Activation::relu:
    case Activation::relu2:
    case Activation::gelu:
    case Activation::gelu_tanh:
    case Activation::silu:
      break;
  }
  if (activation == Activation::relu || activation == Activation::relu2)
    return detail::rectify(x, activation == Activation::relu2);
  if (activation == Activation::gelu) return x * (0.5F + 0.5F * erff(x * 0.70710678F));
  // (1 + tanh(y)) / 2 is the logistic function of 2y.
  const float argument = activation == Activation::silu ? x : 1.59576912F * (x + 0.044715F * x * x * x);
  return x * detail::fast_reciprocal(1 + detail::fast_exp2(-argument * detail::log2_e));
}

/// The name that files and the command line use.
constexpr const char* name(Activation activation) {
  switch (activation) {
    case Activation::relu:
      return "relu";
    case Activation::relu2:
      return "relu2";
    case Activation::gelu:
      return "gelu";
    case Activation::gelu_tanh:
      return "gelu_tanh";
    case Activation::silu:
      return "silu";
  }
  return "unknown";
}

}  // namespace microgpt
