#pragma once

#include <functional>

#include "simt/runtime.hpp"

namespace simt {

/// Runs `kernel` in each thread of the grid: in all blocks at once if `cooperative`, or else in one after
/// another. Returns false if threads end up waiting at a barrier for ever.
bool run_grid(const cudaLaunchConfig_t& config, bool cooperative, const std::function<void()>& kernel);

}  // namespace simt
