// What one launch of the grid kernel is to do.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "microgpt_cuda/core/penalties.hpp"

namespace microgpt::detail::grid {

/// Steps of one sequence, whose earlier tokens are in the cache.
template <class T>
struct Steps {
  int count;  ///< at most
  int token;  ///< that the first step feeds
  Draw draw;  ///< the first step's

  // The first layer's keys and values, as HND pages.
  T* keys;
  T* values;
  std::ptrdiff_t cache_stride;  ///< elements to the next layer's
  const int* pages;             ///< the sequence's

  Sampling sampling;
  Penalties penalties;
  Tally* tallies;  ///< or null where the logits are drawn from as they are
  float* logits;   ///< gets each step's
  float* scores;   ///< and those after the tallies; `logits` where there are none
  int* tokens;     ///< gets each step's, in host memory
};

/// The scheduler decides where a sample ends. The kernel only saves the steps that it would make before it
/// hears of an end token or a failed draw.
struct EndTokens {
  const int* ids;
  int count;

  __device__ bool contain(int token) const {
    bool found = token == no_token;
    for (int i = 0; i < count; ++i) found = found || ids[i] == token;
    return found;
  }
};

}  // namespace microgpt::detail::grid
