// The compiled library's drivers, by the names that the command line uses.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/names.hpp"
#include "microgpt_cuda/drivers/compiled.hpp"

namespace programs {

inline const std::vector<std::string> drivers{"auto", "persistent", "graph", "naive", "cpu"};
inline const std::vector<std::string> kernels{"auto", "warp", "folded", "thread", "block", "grid"};

/// Throws an ArgumentError for a kernel with a driver that has none.
inline microgpt::DriverFactory driver_named(const std::string& driver, const std::string& kernel = "auto") {
  if (kernel != "auto" && driver != "auto" && driver != "persistent") {
    throw microgpt::ArgumentError("the " + driver +
                                  " driver has no kernels to choose from; leave out --kernel");
  }
  namespace compiled = microgpt::detail::compiled;
  const std::map<std::string, decltype(&compiled::cpu_driver)> factories{
      {"auto", compiled::best_driver},     {"persistent", compiled::persistent_driver},
      {"graph", compiled::graph_driver},   {"naive", compiled::naive_driver},
      {"cpu", compiled::cpu_driver},       {"warp", compiled::warp_driver},
      {"folded", compiled::folded_driver}, {"thread", compiled::thread_driver},
      {"block", compiled::block_driver},   {"grid", compiled::grid_driver},
  };
  return factories.at(kernel == "auto" ? driver : kernel);
}

using microgpt::detail::compiled::why_no_gpu;

/// The `grid` driver, with the settings that only tests change.
inline microgpt::DriverFactory grid_driver_with(const microgpt::detail::grid::Setup& setup) {
  return microgpt::detail::compiled::grid_factory(setup);
}

}  // namespace programs
