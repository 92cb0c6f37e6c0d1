// What the grid kernel's tests share.
#pragma once

#include "common/drivers.hpp"
#include "common/random_large_model.hpp"
#include "microgpt_cuda/engine.hpp"
#include "support/stepped_logits.hpp"
#include "support/target.hpp"

namespace test {

inline microgpt::DriverFactory with_blocks(int blocks, microgpt::detail::grid::Delay delay = {}) {
  return programs::grid_driver_with({{blocks, 60}, nullptr, delay});
}

/// A tiny model with no end token.
inline microgpt::Model endless_model(int context) {
  return programs::random_large_model(programs::llama_config(1, 32, 2, 1, 48, context, 50), 3);
}

}  // namespace test
