// The one copy of the kernels in microgpt_cuda::engine. They are in one file because most drivers share the
// operators' kernels.
#include "microgpt_cuda/drivers/best.cuh"
#include "microgpt_cuda/drivers/compiled.hpp"
#include "microgpt_cuda/drivers/graph.cuh"
#include "microgpt_cuda/drivers/naive.cuh"
#include "microgpt_cuda/drivers/warp.cuh"

namespace microgpt::detail::compiled {

std::unique_ptr<Driver> best_driver(const Model& model, const Placement& placement) {
  return microgpt::best_driver(model, placement);
}

std::unique_ptr<Driver> persistent_driver(const Model& model, const Placement& placement) {
  return microgpt::persistent_driver(model, placement);
}

std::unique_ptr<Driver> block_driver(const Model& model, const Placement& placement) {
  return microgpt::block_driver(model, placement);
}

std::unique_ptr<Driver> grid_driver(const Model& model, const Placement& placement) {
  return microgpt::grid_driver(model, placement);
}

std::unique_ptr<Driver> graph_driver(const Model& model, const Placement& placement) {
  return microgpt::graph_driver(model, placement);
}

std::unique_ptr<Driver> naive_driver(const Model& model, const Placement& placement) {
  return microgpt::naive_driver(model, placement);
}

std::unique_ptr<Driver> folded_driver(const Model& model, const Placement& placement) {
  return microgpt::folded_driver<>(model, placement);
}

std::unique_ptr<Driver> thread_driver(const Model& model, const Placement& placement) {
  return microgpt::thread_driver<>(model, placement);
}

std::unique_ptr<Driver> warp_driver(const Model& model, const Placement& placement) {
  return microgpt::warp_driver<>(model, placement);
}

DriverFactory grid_driver_with(const GridOptions& options) { return microgpt::grid_driver_with(options); }

DriverFactory grid_factory(const grid::Setup& setup) { return detail::grid_factory<false>(setup); }

std::optional<std::string> why_no_gpu() { return microgpt::why_no_gpu(); }

}  // namespace microgpt::detail::compiled
