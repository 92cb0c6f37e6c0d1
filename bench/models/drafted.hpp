// The rows that time drafts. They need real weights: random ones loop at once, and any guess is then right.
#pragma once

#include <string>
#include <vector>

#include "../row.hpp"

namespace bench {

struct DraftedWorkload {
  std::string folder;  ///< of a model with a chat template
  const char* driver;
  std::vector<std::string> questions;
  std::vector<std::string> earlier_questions;  ///< which each engine answers first, untimed
  std::string schema;  ///< if there is one, the answers are sampled under it, and else greedy
};

Measurement measure_drafted(const DraftedWorkload& workload);

}  // namespace bench
