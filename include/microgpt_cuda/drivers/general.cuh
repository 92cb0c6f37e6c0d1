// The naive and graph drivers each have two forms. For microGPT's sizes, an operation is one warp's device
// function, as in naive/. For any other model it is an operator, as in general/.
#pragma once

#include <memory>

#include "microgpt_cuda/backends/operators/driver.cuh"

namespace microgpt::detail {

/// From this width on, one warp is too slow for a norm or for attention.
inline constexpr int width_for_operators = 128;

template <class Small>
MICROGPT_LOCAL std::unique_ptr<Driver> small_or_general(const Model& model, const Placement& placement,
                                                        operators::Stepping stepping) {
  if (beyond_microgpt(model.config) != nullptr || model.config.width >= width_for_operators) {
    return operators::make_driver(model, placement, stepping);
  }
  const auto make_general = [stepping](const Model& same, const Placement& there) {
    return because("the small kernels have no repetition penalty",
                   operators::make_driver(same, there, stepping));
  };
  return switching(make_gpu_driver<Small>(model, placement), penalizes, make_general, model, placement);
}

}  // namespace microgpt::detail
