#pragma once

#include <vector>

namespace microgpt {

/// A token and its natural log-probability. That is the model's own, before any temperature, penalty, bias
/// or mask.
struct Logprob {
  int token = 0;
  float logprob = 0;
};

/// The same for the token at one place of a text, with the most likely tokens for that place.
struct TokenLogprobs {
  int token = 0;
  float logprob = 0;
  std::vector<Logprob> top = {};  ///< the best first
};

}  // namespace microgpt
