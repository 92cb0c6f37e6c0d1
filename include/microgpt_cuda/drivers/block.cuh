#pragma once

#ifdef MICROGPT_COMPILED
#include "microgpt_cuda/drivers/compiled.hpp"
#else

#include <memory>

#include "microgpt_cuda/drivers/small.cuh"
#include "microgpt_cuda/micro/block/launcher.cuh"

namespace microgpt {

/// The persistent driver with the `block` kernel, for any shape of up to 8 million parameters.
/// Weights stay in shared memory as far as they fit, and the rest stream from L2.
MICROGPT_LOCAL inline std::unique_ptr<Driver> block_driver(const Model& model, const Placement& placement) {
  return detail::kernel_driver(detail::make_block_kernel, model, placement);
}

}  // namespace microgpt

#endif  // MICROGPT_COMPILED
