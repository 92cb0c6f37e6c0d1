#pragma once

#ifdef MICROGPT_COMPILED
#include "microgpt_cuda/drivers/compiled.hpp"
#endif

// The compiled library has no timers, so nvcc still gets `timed_grid_driver` from here.
#if !defined(MICROGPT_COMPILED) || defined(__CUDACC__)

#include <memory>
#include <type_traits>

#include "microgpt_cuda/backends/grid/backend.cuh"
#include "microgpt_cuda/drivers/driver.hpp"

namespace microgpt {
namespace detail {

template <bool Timed>
MICROGPT_LOCAL DriverFactory grid_factory(const grid::Setup& setup) {
  return [setup](const Model& model, const Placement& placement) {
    return driver_of(grid::make_backend<Timed>(model, placement, grid::Company::in_turn, setup));
  };
}

}  // namespace detail

#ifndef MICROGPT_COMPILED
/// The persistent driver with the `grid` kernel, for any model: the whole GPU makes the tokens of up to
/// eight samples in one launch.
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
