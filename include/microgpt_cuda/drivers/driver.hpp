// What a factory hands to an Engine: a backend for the scheduler, and for microGPT any of its own kernels.
// Plain C++.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/micro/abilities.hpp"
#include "microgpt_cuda/micro/kernel.hpp"
#include "microgpt_cuda/model/model.hpp"
#include "microgpt_cuda/runtime/backend.hpp"

namespace microgpt {
namespace detail {

using MakeBackend = std::function<std::unique_ptr<Backend>()>;

struct Driver {
  /// A kernel that takes the calls with at least so many samples at once.
  struct Choice {
    std::uint64_t least_samples;
    std::unique_ptr<Kernel> kernel;  ///< or null until `make` is first needed
    MakeKernel make = {};
  };

  std::unique_ptr<Backend> backend;  ///< the same
  MakeBackend make_backend = {};
  std::vector<Choice> choices = {};  ///< the last that takes a call gets it
  bool kernel_is_named = false;      ///< so that what it lacks is an error, and goes to no other
  std::string reason = {};           ///< why the backend was chosen, unless it has a reason of its own

  /// Throws an UnsupportedError if only a small kernel may run, and it lacks one of `options`.
  void require_support(const Options& options) const {
    const char* lacking = kernel_is_named ? beyond_small_kernels(options) : nullptr;
    if (lacking == nullptr) return;
    throw UnsupportedError(message("the ", choices[0].kernel->info.kernel, " kernel has no ", lacking,
                                   ", which the grid kernel and the graph driver have"));
  }

  /// The choice for a call, or null if that goes to the backend.
  Choice* choose(const Options& options, std::uint64_t samples_at_once) {
    require_support(options);
    Choice* chosen = nullptr;
    for (Choice& choice : choices) {
      if (samples_at_once >= choice.least_samples) chosen = &choice;
    }
    return beyond_small_kernels(options) == nullptr ? chosen : nullptr;
  }
};

/// A driver that sends every call to `backend`.
inline std::unique_ptr<Driver> driver_of(std::unique_ptr<Backend> backend, std::string reason = {}) {
  return std::make_unique<Driver>(Driver{std::move(backend), {}, {}, false, std::move(reason)});
}

}  // namespace detail

/// Its members are the Engine's business, and may change.
using detail::Driver;

/// Makes a driver, such as `cpu_driver` or `best_driver`. The model is valid and outlives the driver.
using DriverFactory = std::function<std::unique_ptr<Driver>(const Model&, const Placement&)>;

}  // namespace microgpt
