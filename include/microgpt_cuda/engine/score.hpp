#pragma once

namespace microgpt {

/// How likely the model finds a text.
struct Score {
  double log_probability = 0;  ///< natural, and summed over the tokens
  int tokens = 0;              ///< that were predicted, microGPT's end token included
};

}  // namespace microgpt
