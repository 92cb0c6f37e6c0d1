#pragma once

#ifdef MICROGPT_COMPILED
#include "microgpt_cuda/drivers/compiled.hpp"
#else

#include <memory>

#include "microgpt_cuda/drivers/launches.cuh"

namespace microgpt {

/// The strong baseline, for any model: the naive driver's launches, replayed as a CUDA graph.
/// From sm_90 on, each kernel starts while the one before it still runs. Beyond microGPT's sizes, it decodes
/// up to 256 samples at once.
MICROGPT_LOCAL inline std::unique_ptr<Driver> graph_driver(const Model& model, const Placement& placement) {
  return detail::launching_driver<detail::GraphLauncher>(model, placement,
                                                         detail::operators::Launches::as_graph);
}

}  // namespace microgpt

#endif  // MICROGPT_COMPILED
