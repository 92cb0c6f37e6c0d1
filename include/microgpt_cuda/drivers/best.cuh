// Choosing a driver. Including this header compiles the kernels of every driver that it can choose.
#pragma once

#ifdef MICROGPT_COMPILED
#include "microgpt_cuda/drivers/compiled.hpp"
#else

#include <cstdint>
#include <memory>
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

/// The fastest of the kernels that give a sample a block or less. Throws an UnsupportedError if none fits.
MICROGPT_LOCAL inline std::unique_ptr<Driver> small_persistent_driver(const Model& model,
                                                                      const Placement& placement) {
  const auto many = [](const Request& request) { return request.parallelism() >= samples_for_threads; };
  const auto for_many = [](const Model& same, const Placement& there) {
    return because(fastest_for_many, thread_driver<>(same, there));
  };
  try {
    return switching(because(fastest_for_few, folded_driver<>(model, placement)), many, for_many, model,
                     placement);
  } catch (const UnsupportedError& error) {
    return because(error.cause(), block_driver(model, placement));
  }
}

/// A small kernel where one fits, and else what `large` makes. That also takes what the small kernels are
/// slow at or lack.
MICROGPT_LOCAL inline std::unique_ptr<Driver> small_or(const DriverFactory& large, const Model& model,
                                                       const Placement& placement) {
  std::unique_ptr<Driver> small;
  try {
    small = small_persistent_driver(model, placement);
  } catch (const UnsupportedError& error) {
    auto driver = large(model, placement);
    if (driver->info.reason.empty()) driver->explain(error.cause());
    return driver;
  }
  const bool wide = model.config.parameters() / model.config.layers > largest_layer_for_one_block;
  const auto wanted = [wide](const Request& request) {
    return penalizes(request) || (wide && request.parallelism() < samples_for_blocks);
  };
  return switching(std::move(small), wanted, large, model, placement);
}

/// The grid kernel for a few samples, and a graph's batch for more. The graph alone where the kernel cannot
/// run, or where its weights would not arrive during its waits, as they do from sm_90 on.
MICROGPT_LOCAL inline std::unique_ptr<Driver> grid_or_graph(const Model& model, const Placement& placement) {
  try {
    const DeviceScope scope(find_gpu(placement.device).index);
    if (!can_overlap(grid::grid_kernel<float, false>))
      throw UnsupportedError("the grid kernel is at its best only from sm_90 on");
    return make_grid_driver<false>(model, placement, operators::Stepping::automatic, {});
  } catch (const UnsupportedError& error) {
    return because(error.cause(), operators::make_driver(model, placement, operators::Stepping::graph));
  }
}

}  // namespace detail

/// The persistent driver with the fastest kernel for the model and, at each call, for the request.
/// Throws an UnsupportedError if none fits.
MICROGPT_LOCAL inline std::unique_ptr<Driver> persistent_driver(const Model& model,
                                                                const Placement& placement) {
  return detail::small_or(grid_driver, model, placement);
}

/// The fastest GPU driver that fits, or the CPU's where there is no GPU and the placement asks for none.
/// `Engine::info()` says which and why.
MICROGPT_LOCAL inline std::unique_ptr<Driver> best_driver(const Model& model, const Placement& placement) {
  if (const auto reason = why_no_gpu(); reason && !placement.device) {
    return detail::because("no GPU is available: " + *reason, cpu_driver(model, placement));
  }
  return detail::small_or(detail::grid_or_graph, model, placement);
}

}  // namespace microgpt

#endif  // MICROGPT_COMPILED
