#pragma once

#ifdef MICROGPT_COMPILED
#include "microgpt_cuda/drivers/compiled.hpp"
#else

#include <memory>

#include "microgpt_cuda/drivers/launches.cuh"

namespace microgpt {

/// The baseline, for any model: one launch for each operation, and the token read back after every step.
MICROGPT_LOCAL inline std::unique_ptr<Driver> naive_driver(const Model& model, const Placement& placement) {
  return detail::launching_driver<detail::NaiveLauncher>(model, placement,
                                                         detail::operators::Launches::one_by_one);
}

}  // namespace microgpt

#endif  // MICROGPT_COMPILED
