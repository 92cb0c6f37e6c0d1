// The naive and graph drivers each have two forms. For microGPT's sizes, a launch is one warp's device
// function, as in micro/naive/. For any other model it is an operator, as in backends/operators/.
#pragma once

#include <memory>

#include "microgpt_cuda/backends/operators/backend.cuh"
#include "microgpt_cuda/drivers/small.cuh"
#include "microgpt_cuda/micro/naive/launcher.cuh"

namespace microgpt::detail {

/// From this width on, one warp is too slow for a norm or for attention.
inline constexpr int width_for_operators = 128;

template <class Small>
MICROGPT_LOCAL std::unique_ptr<Driver> launching_driver(const Model& model, const Placement& placement,
                                                        operators::Launches launches) {
  const auto make = [launches](const Model& same, const Placement& there) {
    return operators::make_backend(same, there, launches);
  };
  if (beyond_microgpt(model.config) != nullptr || model.config.width >= width_for_operators)
    return driver_of(make(model, placement));
  auto driver = std::make_unique<Driver>();
  driver->choices.push_back({0, make_kernel<Small>(model, placement)});
  driver->make_backend = deferred(make, model, placement);
  return driver;
}

}  // namespace microgpt::detail
