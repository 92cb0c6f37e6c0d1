#include <map>

#include "common/drivers.hpp"
#include "microgpt_cuda/drivers/best.cuh"
#include "microgpt_cuda/drivers/graph.cuh"
#include "microgpt_cuda/drivers/naive.cuh"
#include "microgpt_cuda/drivers/warp.cuh"

namespace programs {

microgpt::DriverFactory gpu_driver_named(const std::string& name) {
  const std::map<std::string, microgpt::DriverFactory> drivers{
      {"auto", microgpt::best_driver},       {"persistent", microgpt::persistent_driver},
      {"graph", microgpt::graph_driver},     {"naive", microgpt::naive_driver},
      {"warp", microgpt::warp_driver<>},     {"folded", microgpt::folded_driver<>},
      {"thread", microgpt::thread_driver<>}, {"block", microgpt::block_driver},
      {"grid", microgpt::grid_driver},
  };
  return drivers.at(name);
}

microgpt::DriverFactory grid_driver_with(const microgpt::detail::grid::Setup& setup) {
  return microgpt::detail::grid_factory<false>(setup);
}

std::optional<std::string> why_no_gpu() { return microgpt::why_no_gpu(); }

}  // namespace programs
