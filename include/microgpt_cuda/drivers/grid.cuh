#pragma once

#ifdef MICROGPT_COMPILED
#include "microgpt_cuda/drivers/compiled.hpp"
#endif

// The compiled library has no timers, so nvcc still gets `timed_grid_driver` from here.
#if !defined(MICROGPT_COMPILED) || defined(__CUDACC__)

#include <algorithm>
#include <memory>
#include <type_traits>

#include "microgpt_cuda/backends/grid/fit.cuh"
#include "microgpt_cuda/backends/grid/loop.cuh"
#include "microgpt_cuda/backends/operators/driver.cuh"

namespace microgpt {
namespace detail {

/// The general driver, with the grid kernel for its steps. `stepping` is `persistent` or `automatic`.
template <bool Timed>
MICROGPT_LOCAL std::unique_ptr<Driver> make_grid_driver(const Model& model, const Placement& placement,
                                                        operators::Stepping stepping,
                                                        const grid::Setup& setup) {
  const auto [blocks, timeout] = setup.options;
  require_setting(blocks >= 0, "the number of blocks", blocks, "0 (automatic) or more");
  require_setting(timeout > 0, "the timeout", timeout, "above 0");
  const Gpu gpu = find_gpu(placement.device);
  operators::require_operators_fit(model.config);
  grid::require_fit(model.config, gpu);
  const grid::SharedLayout layout =
      grid::lay_out(model.config, std::min(gpu.shared_memory, setup.shared_memory));
  return with_element(model.config.type, [&](auto element) {
    using T = decltype(element);
    const operators::MakeLoop<T> make_loop = [&](const operators::Forward<T>& forward, cudaStream_t stream) {
      return std::make_unique<grid::GridLoop<T, Timed>>(model.config, forward, gpu, stream, layout, setup);
    };
    return make_gpu_driver<operators::GeneralDriver<T>>(model, placement, stepping, make_loop);
  });
}

template <bool Timed>
MICROGPT_LOCAL DriverFactory grid_factory(const grid::Setup& setup) {
  return [setup](const Model& model, const Placement& placement) {
    return make_grid_driver<Timed>(model, placement, operators::Stepping::persistent, setup);
  };
}

}  // namespace detail

#ifndef MICROGPT_COMPILED
/// The persistent driver with the `grid` kernel, for any model: after the prompt, the whole GPU makes one
/// sample's tokens in one launch.
MICROGPT_LOCAL inline std::unique_ptr<Driver> grid_driver(const Model& model, const Placement& placement) {
  return detail::grid_factory<false>({})(model, placement);
}

MICROGPT_LOCAL inline DriverFactory grid_driver_with(const GridOptions& options) {
  return detail::grid_factory<false>({options});
}
#endif

/// The same with a timer on each stage, which adds to `times` for as long as the driver lives. Only a program
/// that calls this compiles the timers.
template <class Unused = void>
MICROGPT_LOCAL DriverFactory timed_grid_driver(StageTimes& times, const GridOptions& options = {}) {
  constexpr bool timed = std::is_pointer_v<Unused*>;  // true, but not known until a call
  return detail::grid_factory<timed>({options, &times});
}

}  // namespace microgpt

#endif
