// Drivers that have one of microGPT's own kernels.
#pragma once

#include <memory>
#include <utility>

#include "microgpt_cuda/core/device.cuh"
#include "microgpt_cuda/drivers/driver.hpp"
#include "microgpt_cuda/micro/recomputing.hpp"

namespace microgpt::detail {

/// `make(model, placement)`, for later. Another GPU may be current by then, so it settles on one now.
template <class Make>
MICROGPT_LOCAL auto deferred(Make make, const Model& model, Placement placement) {
  placement.device = find_gpu(placement.device).index;
  return [make, &model, placement] { return make(model, placement); };
}

/// The driver of a kernel that was asked for by name. Its sessions get a second copy of the kernel, so that
/// they never wait for a call's callback.
template <class Make>
MICROGPT_LOCAL std::unique_ptr<Driver> kernel_driver(Make make, const Model& model,
                                                     const Placement& placement) {
  const MakeKernel make_kernel = deferred(make, model, placement);
  auto driver = std::make_unique<Driver>();
  driver->choices.push_back({0, make_kernel()});
  driver->kernel_is_named = true;
  driver->make_backend = [make_kernel, &model] {
    return std::make_unique<Recomputing>(make_kernel(), model.config);
  };
  return driver;
}

}  // namespace microgpt::detail
