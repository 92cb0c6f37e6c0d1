#pragma once

#ifdef MICROGPT_COMPILED
#include "microgpt_cuda/drivers/compiled.hpp"
#else

#include <memory>

#include "microgpt_cuda/backends/cpu/backend.hpp"
#include "microgpt_cuda/drivers/driver.hpp"

namespace microgpt {

/// Runs any model on `Placement::threads` threads. Needs no CUDA, and ignores the rest of the placement.
inline std::unique_ptr<Driver> cpu_driver(const Model& model, const Placement& placement) {
  const int threads = placement.threads > 0 ? placement.threads : detail::cpu::usable_cores();
  return detail::driver_of(std::make_unique<detail::cpu::CpuBackend>(model, threads));
}

}  // namespace microgpt

#endif  // MICROGPT_COMPILED
