// The drivers by the names that the command line uses, with no CUDA in sight.
#pragma once

#include <optional>
#include <string>

#include "microgpt_cuda/backends/grid/options.hpp"
#include "microgpt_cuda/drivers/driver.hpp"

namespace programs {

/// Throws an ArgumentError for a kernel with a driver that has none.
microgpt::DriverFactory driver_named(const std::string& driver, const std::string& kernel = "auto");

// gpu_drivers.cu defines these two, or no_gpu_drivers.cpp in a build without CUDA.

/// `name` is "auto", a GPU driver's, or a persistent kernel's.
microgpt::DriverFactory gpu_driver_named(const std::string& name);

/// Why the GPU drivers cannot run, or nothing where they can.
std::optional<std::string> why_no_gpu();

/// In a build with CUDA, so that the tests need not compile that kernel again.
microgpt::DriverFactory grid_driver_with(const microgpt::detail::grid::Setup& setup);

}  // namespace programs
