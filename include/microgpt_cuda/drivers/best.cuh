// Choosing a driver. Including this header compiles the kernels of every driver that it can choose.
#pragma once

#include <memory>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/drivers/folded.cuh"
#include "microgpt_cuda/drivers/graph.cuh"
#include "microgpt_cuda/drivers/warp.cuh"

namespace microgpt {
namespace detail {

/// Makes `first`'s driver or, where that cannot run the model, `second`'s, which then says why.
inline std::unique_ptr<Driver> first_that_fits(const Model& model, const Placement& placement,
                                               const DriverFactory& first, const DriverFactory& second) {
  try {
    auto driver = first(model, placement);
    if (driver->info.reason.empty()) driver->info.reason = "the fastest for this model";
    return driver;
  } catch (const UnsupportedError& error) {
    auto driver = second(model, placement);
    driver->info.reason = error.cause();
    return driver;
  }
}

}  // namespace detail

/// The persistent driver with the fastest kernel that fits. Throws an UnsupportedError if none does.
MICROGPT_LOCAL inline std::unique_ptr<Driver> persistent_driver(const Model& model,
                                                                const Placement& placement) {
  return detail::first_that_fits(model, placement, folded_driver<>, warp_driver<>);
}

/// The fastest GPU driver that fits, or the CPU's where there is no GPU and the placement asks for none.
/// `Engine::info()` says which and why.
MICROGPT_LOCAL inline std::unique_ptr<Driver> best_driver(const Model& model, const Placement& placement) {
  if (const auto reason = why_no_gpu(); reason && !placement.device) {
    auto driver = cpu_driver(model, placement);
    driver->info.reason = "no GPU is available: " + *reason;
    return driver;
  }
  return detail::first_that_fits(model, placement, persistent_driver, graph_driver);
}

}  // namespace microgpt
