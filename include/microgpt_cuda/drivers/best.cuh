// Choosing a driver. Including this header compiles the kernels of every driver that it can choose.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "microgpt_cuda/drivers/block.cuh"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/drivers/folded.cuh"
#include "microgpt_cuda/drivers/graph.cuh"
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

/// One block reads a larger layer more slowly than the graph driver launches kernels that spread it out...
inline constexpr std::int64_t largest_layer_for_one_block = 1'000'000;
/// ...but it can be one of many blocks.
inline constexpr std::uint64_t samples_for_blocks = 8;

}  // namespace detail

/// The persistent driver with the fastest kernel for the model and, at each call, for the number of samples.
/// Throws an UnsupportedError if none fits.
MICROGPT_LOCAL inline std::unique_ptr<Driver> persistent_driver(const Model& model,
                                                                const Placement& placement) {
  try {
    auto few = folded_driver<>(model, placement);
    return detail::by_samples(std::move(few), thread_driver<>(model, placement), detail::samples_for_threads);
  } catch (const UnsupportedError& error) {
    return detail::because(error.cause(), block_driver(model, placement));
  }
}

/// The fastest GPU driver that fits, or the CPU's where there is no GPU and the placement asks for none.
/// `Engine::info()` says which and why.
MICROGPT_LOCAL inline std::unique_ptr<Driver> best_driver(const Model& model, const Placement& placement) {
  if (const auto reason = why_no_gpu(); reason && !placement.device) {
    return detail::because("no GPU is available: " + *reason, cpu_driver(model, placement));
  }
  try {
    auto driver = persistent_driver(model, placement);
    if (model.config.parameters() / model.config.layers > detail::largest_layer_for_one_block) {
      driver =
          detail::by_samples(graph_driver(model, placement), std::move(driver), detail::samples_for_blocks);
    }
    return detail::with_penalty(std::move(driver), model, placement, detail::general::Stepping::graph);
  } catch (const UnsupportedError& error) {
    return detail::because(error.cause(), graph_driver(model, placement));
  }
}

}  // namespace microgpt
