// Choosing a driver. Including this header compiles the kernels of every driver that it can choose.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "microgpt_cuda/drivers/block.cuh"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/drivers/folded.cuh"
#include "microgpt_cuda/drivers/graph.cuh"
#include "microgpt_cuda/drivers/grid.cuh"
#include "microgpt_cuda/drivers/thread.cuh"

namespace microgpt {
namespace detail {

/// `few` for requests of which fewer than `threshold` samples can run at once, and else `many`.
inline std::unique_ptr<Driver> by_samples(std::unique_ptr<Driver> few, std::unique_ptr<Driver> many,
                                          std::uint64_t threshold) {
  const auto held = std::make_shared<std::unique_ptr<Driver>>(
      because("the fastest for many samples of this model", std::move(many)));
  return std::make_unique<SwitchingDriver>(
      because("the fastest for a few samples of this model", std::move(few)),
      [threshold](const Request& request) { return request.parallelism() >= threshold; },
      [held] { return std::move(*held); });
}

/// Below this many samples, a thread each leaves so much of the GPU idle that a block each is sooner done.
inline constexpr std::uint64_t samples_for_threads = 50'000;

/// One block reads a larger layer more slowly than the whole GPU hands its results round...
inline constexpr std::int64_t largest_layer_for_one_block = 200'000;
/// ...but it can be one of many blocks.
inline constexpr std::uint64_t samples_for_blocks = 8;

/// The fastest of the kernels that give a sample a block or less. Throws an UnsupportedError if none fits.
MICROGPT_LOCAL inline std::unique_ptr<Driver> small_persistent_driver(const Model& model,
                                                                      const Placement& placement) {
  try {
    auto few = folded_driver<>(model, placement);
    return by_samples(std::move(few), thread_driver<>(model, placement), samples_for_threads);
  } catch (const UnsupportedError& error) {
    return because(error.cause(), block_driver(model, placement));
  }
}

/// A small kernel where one fits, and else what `large` makes. That also takes what the small kernels are
/// slow at or lack.
MICROGPT_LOCAL inline std::unique_ptr<Driver> small_or(const DriverFactory& large, const Model& model,
                                                       Placement placement) {
  placement.device = find_gpu(placement.device).index;  // another GPU may be current when `large` is called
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
    return request.repetition_penalty != 1 || (wide && request.parallelism() < samples_for_blocks);
  };
  return std::make_unique<SwitchingDriver>(std::move(small), wanted,
                                           [large, &model, placement] { return large(model, placement); });
}

/// The grid kernel for a few samples, and a graph's batch for more. The graph alone where the kernel cannot
/// run, or where its weights would not arrive during its waits, as they do from sm_90 on.
MICROGPT_LOCAL inline std::unique_ptr<Driver> grid_or_graph(const Model& model, const Placement& placement) {
  try {
    const DeviceScope scope(find_gpu(placement.device).index);
    if (!can_overlap(grid::kernel<float, false>))
      throw UnsupportedError("the grid kernel is at its best only from sm_90 on");
    return make_grid_driver<false>(model, placement, general::Stepping::automatic, {});
  } catch (const UnsupportedError& error) {
    return because(error.cause(), graph_driver(model, placement));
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
