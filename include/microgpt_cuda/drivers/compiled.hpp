// The drivers in the library microgpt_cuda::engine. That target defines MICROGPT_COMPILED, and the drivers'
// headers then give these declarations in place of their definitions. Plain C++.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "microgpt_cuda/backends/grid/options.hpp"
#include "microgpt_cuda/core/macros.hpp"
#include "microgpt_cuda/drivers/driver.hpp"

/// Each calls the header-only function of its name. They have a namespace of their own, so that one program
/// can have files of both kinds.
namespace microgpt::detail::compiled {

MICROGPT_LOCAL std::unique_ptr<Driver> best_driver(const Model& model, const Placement& placement);
MICROGPT_LOCAL std::unique_ptr<Driver> persistent_driver(const Model& model, const Placement& placement);
MICROGPT_LOCAL std::unique_ptr<Driver> block_driver(const Model& model, const Placement& placement);
MICROGPT_LOCAL std::unique_ptr<Driver> grid_driver(const Model& model, const Placement& placement);
MICROGPT_LOCAL std::unique_ptr<Driver> graph_driver(const Model& model, const Placement& placement);
MICROGPT_LOCAL std::unique_ptr<Driver> naive_driver(const Model& model, const Placement& placement);
MICROGPT_LOCAL std::unique_ptr<Driver> cpu_driver(const Model& model, const Placement& placement);
MICROGPT_LOCAL DriverFactory grid_driver_with(const GridOptions& options);
MICROGPT_LOCAL std::optional<std::string> why_no_gpu();

// For the command and the tests: the templates with their default shape, and `grid` without timers.
MICROGPT_LOCAL std::unique_ptr<Driver> folded_driver(const Model& model, const Placement& placement);
MICROGPT_LOCAL std::unique_ptr<Driver> thread_driver(const Model& model, const Placement& placement);
MICROGPT_LOCAL std::unique_ptr<Driver> warp_driver(const Model& model, const Placement& placement);
MICROGPT_LOCAL DriverFactory grid_factory(const grid::Setup& setup);

}  // namespace microgpt::detail::compiled

#ifdef MICROGPT_COMPILED
namespace microgpt {

using detail::compiled::best_driver;
using detail::compiled::block_driver;
using detail::compiled::cpu_driver;
using detail::compiled::graph_driver;
using detail::compiled::grid_driver;
using detail::compiled::grid_driver_with;
using detail::compiled::naive_driver;
using detail::compiled::persistent_driver;

/// Why CUDA offers no GPU, or nothing where it offers one. It is a template so that it gives way to the
/// function in core/device.cuh, in a file that has both.
template <class Unused = void>
MICROGPT_LOCAL std::optional<std::string> why_no_gpu() {
  return detail::compiled::why_no_gpu();
}

}  // namespace microgpt
#endif
