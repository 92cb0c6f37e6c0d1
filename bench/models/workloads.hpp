#pragma once

#include <vector>

#include "../row.hpp"

namespace bench {

enum class Timed {
  decode,        ///< the tokens after each sample's first
  forward,       ///< the logits at every position of the prompts
  session,       ///< calls of Session::step
  first_tokens,  ///< until every prompt has its first token
  prefill,       ///< the same for one long prompt
  turn,          ///< the same for new tokens in a session that has `cached` others
  cold_start,    ///< the same for the first request of a new process
};

/// A model with random weights in a real one's shape, and some random prompts for it.
struct ModelWorkload {
  const char* name;
  microgpt::Config config;
  const char* driver;
  int prompts;
  int prompt_length;
  int new_tokens;
  microgpt::Sampling sampling = {0};
  Timed timed = Timed::decode;
  int cached = 0;
  int architecture = 0;  ///< if not 0, the grid kernel runs with that GPU's plan, as in GridOptions
};

std::vector<ModelWorkload> model_workloads();

// In a build with CUDA.

Measurement measure(const ModelWorkload& workload);

/// What `measure` starts a process for: prints one cold start of the row `name`, as JSON.
void print_cold_start(const std::string& name);

}  // namespace bench
