#pragma once

#include <vector>

#include "../row.hpp"

namespace bench {

/// A model with random weights in a real one's shape, and some random prompts for it.
struct ModelWorkload {
  const char* name;
  microgpt::Config config;
  const char* driver;
  int prompts;
  int prompt_length;
  int new_tokens;  ///< or 0 for the logits at every position of the prompts
  microgpt::Sampling sampling = {0};
};

// In a build with CUDA.
Measurement measure_decode(const ModelWorkload& workload);
Measurement measure_forward(const ModelWorkload& workload);

}  // namespace bench
