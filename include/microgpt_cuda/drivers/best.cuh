// Choosing a driver. Including this header compiles the kernels of every driver that it can choose.
#pragma once

#ifdef MICROGPT_COMPILED
#include "microgpt_cuda/drivers/compiled.hpp"
#else

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "microgpt_cuda/drivers/block.cuh"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/drivers/folded.cuh"
#include "microgpt_cuda/drivers/grid.cuh"
#include "microgpt_cuda/drivers/thread.cuh"

namespace microgpt {
namespace detail {

/// Below this many samples, a thread each leaves so much of the GPU idle that a block each is sooner done.
inline constexpr std::uint64_t samples_for_threads = 50'000;

/// One block reads a larger layer more slowly than the whole GPU hands its results round...
inline constexpr std::int64_t largest_layer_for_one_block = 200'000;
/// ...but it can be one of many blocks.
inline constexpr std::uint64_t samples_for_blocks = 8;

/// `kernel`, which says that it was chosen for `reason`.
inline std::unique_ptr<Kernel> because(const std::string& reason, std::unique_ptr<Kernel> kernel) {
  kernel->info.reason = reason;
  return kernel;
}

/// Gives `driver` the fastest of the kernels that give a sample a block or less. Throws an UnsupportedError
/// if none fits.
MICROGPT_LOCAL inline void add_small_kernels(Driver& driver, const Model& model, const Placement& placement) {
  const auto for_many = [](const Model& same, const Placement& there) {
    return because("the fastest for many samples of this model",
                   make_kernel<ThreadLauncher<MicroShape>>(same, there));
  };
  try {
    driver.choices.push_back({0, because("the fastest for a few samples of this model",
                                         make_kernel<FoldedLauncher<MicroShape>>(model, placement))});
    driver.choices.push_back({samples_for_threads, nullptr, deferred(for_many, model, placement)});
  } catch (const UnsupportedError& error) {
    const bool wide = model.config.parameters() / model.config.layers > largest_layer_for_one_block;
    driver.choices.push_back(
        {wide ? samples_for_blocks : 0, because(error.cause(), make_block_kernel(model, placement))});
  }
}

/// Small kernels where they fit. What they are slow at or lack goes to the backend that `make` makes.
template <class Make>
MICROGPT_LOCAL std::unique_ptr<Driver> small_kernels_or(Make make, const Model& model,
                                                        const Placement& placement) {
  auto driver = std::make_unique<Driver>();
  try {
    add_small_kernels(*driver, model, placement);
  } catch (const UnsupportedError& error) {
    return driver_of(make(model, placement), error.cause());
  }
  driver->make_backend = deferred(make, model, placement);
  return driver;
}

/// The grid kernel for a few rows, and a graph for more. The graph alone where the kernel cannot run.
MICROGPT_LOCAL inline std::unique_ptr<Backend> grid_or_graph(const Model& model, const Placement& placement) {
  try {
    return grid::make_backend<false>(model, placement, grid::Company::on_a_graph, {});
  } catch (const UnsupportedError& error) {
    return operators::make_backend(model, placement, operators::Launches::as_graph, error.cause());
  }
}

}  // namespace detail

/// The persistent driver with the fastest kernel for the model and, at each call, for the request.
/// Throws an UnsupportedError if none fits.
MICROGPT_LOCAL inline std::unique_ptr<Driver> persistent_driver(const Model& model,
                                                                const Placement& placement) {
  const auto grid_alone = [](const Model& same, const Placement& there) {
    return detail::grid::make_backend<false>(same, there, detail::grid::Company::in_turn, {});
  };
  return detail::small_kernels_or(grid_alone, model, placement);
}

/// The fastest GPU driver that fits, or the CPU's where there is no GPU and the placement asks for none.
/// `Engine::info()` says which and why.
MICROGPT_LOCAL inline std::unique_ptr<Driver> best_driver(const Model& model, const Placement& placement) {
  const auto no_gpu = why_no_gpu();
  if (!no_gpu || placement.device) return detail::small_kernels_or(detail::grid_or_graph, model, placement);
  auto driver = cpu_driver(model, placement);
  driver->reason = "no GPU is available: " + *no_gpu;
  return driver;
}

}  // namespace microgpt

#endif  // MICROGPT_COMPILED
