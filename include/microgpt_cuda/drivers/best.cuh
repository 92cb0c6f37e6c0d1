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

/// Gives a request to one driver or to another, by how many of its samples can run at once.
class SwitchingDriver final : public Driver {
 public:
  SwitchingDriver(std::unique_ptr<Driver> few, std::unique_ptr<Driver> many, std::uint64_t threshold)
      : few_(std::move(few)), many_(std::move(many)), threshold_(threshold) {
    few_->info.reason = "the fastest for a few samples of this model";
    many_->info.reason = "the fastest for many samples of this model";
    info = few_->info;
  }

  void generate(const Request& request, const Sink& sink) override {
    choose(request).generate(request, sink);
  }
  void generate_into(const Request& request, int* tokens) override {
    choose(request).generate_into(request, tokens);
  }
  Matrix logits(const Request& request) override { return choose(request).logits(request); }

  void logits_into(const Request& request, MatrixView<float> out) override {
    choose(request).logits_into(request, out);
  }
  std::unique_ptr<Sequence> open(int context) override { return few_->open(context); }

 private:
  Driver& choose(const Request& request) {
    Driver& driver = request.parallelism() < threshold_ ? *few_ : *many_;
    info = driver.info;
    return driver;
  }

  std::unique_ptr<Driver> few_;
  std::unique_ptr<Driver> many_;
  std::uint64_t threshold_;
};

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
    return std::make_unique<detail::SwitchingDriver>(std::move(few), thread_driver<>(model, placement),
                                                     detail::samples_for_threads);
  } catch (const UnsupportedError& error) {
    auto driver = block_driver(model, placement);
    driver->info.reason = error.cause();
    return driver;
  }
}

/// The fastest GPU driver that fits, or the CPU's where there is no GPU and the placement asks for none.
/// `Engine::info()` says which and why.
MICROGPT_LOCAL inline std::unique_ptr<Driver> best_driver(const Model& model, const Placement& placement) {
  if (const auto reason = why_no_gpu(); reason && !placement.device) {
    auto driver = cpu_driver(model, placement);
    driver->info.reason = "no GPU is available: " + *reason;
    return driver;
  }
  try {
    auto driver = persistent_driver(model, placement);
    if (model.config.parameters() / model.config.layers <= detail::largest_layer_for_one_block) return driver;
    return std::make_unique<detail::SwitchingDriver>(graph_driver(model, placement), std::move(driver),
                                                     detail::samples_for_blocks);
  } catch (const UnsupportedError& error) {
    auto driver = graph_driver(model, placement);
    driver->info.reason = error.cause();
    return driver;
  }
}

}  // namespace microgpt
