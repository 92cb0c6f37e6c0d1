#pragma once

#include <algorithm>
#include <cmath>

#include "microgpt_cuda/core/errors.hpp"

namespace microgpt {

/// How likely the model finds a text.
struct Score {
  double log_probability = 0;  ///< natural, and summed over the tokens
  int tokens = 0;              ///< that were predicted, the end token included

  /// Counts `token` under a row of `vocabulary` logits.
  void add(const float* logits, int vocabulary, int token) {
    const double highest = *std::max_element(logits, logits + vocabulary);
    double total = 0;
    for (int i = 0; i < vocabulary; ++i) total += std::exp(logits[i] - highest);
    log_probability += logits[token] - highest - std::log(total);
    ++tokens;
    if (!std::isfinite(log_probability))
      throw NumericError("the logits are not finite; the model's weights are too large");
  }
};

}  // namespace microgpt
