// What happens to a logit before the sampling rule: the bias and the mask, and then the penalties.
#pragma once

#include "microgpt_cuda/core/sampling.hpp"

namespace microgpt::detail {

/// As in Options.
struct Penalties {
  float repetition = 1;
  float presence = 0;
  float frequency = 0;
};

/// What one sequence knows of one token.
struct alignas(8) Tally {
  static constexpr int in_prompt = 1;
  static constexpr int drawn = 2;

  float bias = 0;  ///< minus infinity where a mask forbids it
  int uses = 0;    ///< `in_prompt` if it is there at all, plus `drawn` for each time that it was
};

MICROGPT_HOST_DEVICE inline float adjust(float logit, Tally tally, Penalties penalties) {
  logit += tally.bias;
  if (tally.uses == 0) return logit;
  logit = penalize(logit, penalties.repetition);
  const int times = tally.uses / Tally::drawn;
  return times == 0 ? logit
                    : logit - fmaf(penalties.frequency, static_cast<float>(times), penalties.presence);
}

}  // namespace microgpt::detail
