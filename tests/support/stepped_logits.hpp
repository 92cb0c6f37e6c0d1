#pragma once

#include <cstddef>
#include <vector>

#include "microgpt_cuda/engine.hpp"

namespace test {

/// The logits after each of `ids` from number `first` on, each from a step of its own in a session.
inline std::vector<float> stepped_logits(microgpt::Engine& engine, const std::vector<int>& ids,
                                         std::size_t first = 0) {
  microgpt::Session session = engine.session(static_cast<int>(ids.size()));
  if (first > 0) {
    session.feed(std::vector<int>(ids.begin(), ids.begin() + first));
    session.logits();
  }
  std::vector<float> all;
  for (std::size_t i = first; i < ids.size(); ++i) {
    session.feed(std::vector<int>{ids[i]});
    all.insert(all.end(), session.logits().begin(), session.logits().end());
  }
  return all;
}

}  // namespace test
