// What the grid kernel's tests share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "common/drivers.hpp"
#include "common/random_large_model.hpp"
#include "microgpt_cuda/engine.hpp"
#include "support/target.hpp"

namespace test {

inline microgpt::DriverFactory with_blocks(int blocks, microgpt::detail::grid::Delay delay = {}) {
  return programs::grid_driver_with({{blocks, 60}, nullptr, delay});
}

/// The logits after each of `ids` from number `first` on, where a session gives the kernel single tokens. Its
/// cache starts full of NaN.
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

/// A tiny model with no end token.
inline microgpt::Model endless_model(int context) {
  return programs::random_large_model(programs::llama_config(1, 32, 2, 1, 48, context, 50), 3);
}

}  // namespace test
