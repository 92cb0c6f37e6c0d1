// The naive and graph drivers each have two forms. For microGPT's sizes, an operation is one warp's device
// function, as in naive/. For any other model it is an operator, as in general/.
#pragma once

#include <memory>
#include <utility>

#include "microgpt_cuda/drivers/general/driver.cuh"
#include "microgpt_cuda/drivers/switching.hpp"

namespace microgpt::detail {

/// `driver`, with the general one for requests that have a repetition penalty, which the small kernels lack.
MICROGPT_LOCAL inline std::unique_ptr<Driver> with_penalty(std::unique_ptr<Driver> driver, const Model& model,
                                                           Placement placement, general::Stepping stepping) {
  placement.device = find_gpu(placement.device).index;  // another GPU may be current by then
  return std::make_unique<SwitchingDriver>(
      std::move(driver), [](const Request& request) { return request.repetition_penalty != 1; },
      [&model, placement, stepping] {
        return because("the small kernels have no repetition penalty",
                       general::make_driver(model, placement, stepping));
      });
}

/// From this width on, one warp is too slow for a norm or for attention.
inline constexpr int width_for_operators = 128;

template <class Small>
MICROGPT_LOCAL std::unique_ptr<Driver> small_or_general(const Model& model, const Placement& placement,
                                                        general::Stepping stepping) {
  if (beyond_microgpt(model.config) != nullptr || model.config.width >= width_for_operators) {
    return general::make_driver(model, placement, stepping);
  }
  return with_penalty(make_gpu_driver<Small>(model, placement), model, placement, stepping);
}

}  // namespace microgpt::detail
