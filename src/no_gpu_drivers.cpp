// What stands in for gpu_drivers.cu in a build without CUDA: `best_driver` takes the CPU, and the rest throw.
#include "microgpt_cuda/drivers/compiled.hpp"

namespace microgpt::detail::compiled {
namespace {

constexpr const char* reason = "this program was built without CUDA";

[[noreturn]] std::unique_ptr<Driver> refuse(const Model& /*model*/, const Placement& /*placement*/) {
  throw DeviceError(message("no GPU is available (", reason, "); use the cpu driver, or rebuild with nvcc"));
}

}  // namespace

std::unique_ptr<Driver> best_driver(const Model& model, const Placement& placement) {
  if (placement.device) refuse(model, placement);
  auto driver = compiled::cpu_driver(model, placement);
  driver->reason = message("no GPU is available: ", reason);
  return driver;
}

std::unique_ptr<Driver> persistent_driver(const Model& model, const Placement& placement) {
  return refuse(model, placement);
}

std::unique_ptr<Driver> block_driver(const Model& model, const Placement& placement) {
  return refuse(model, placement);
}

std::unique_ptr<Driver> grid_driver(const Model& model, const Placement& placement) {
  return refuse(model, placement);
}

std::unique_ptr<Driver> graph_driver(const Model& model, const Placement& placement) {
  return refuse(model, placement);
}

std::unique_ptr<Driver> naive_driver(const Model& model, const Placement& placement) {
  return refuse(model, placement);
}

std::unique_ptr<Driver> folded_driver(const Model& model, const Placement& placement) {
  return refuse(model, placement);
}

std::unique_ptr<Driver> thread_driver(const Model& model, const Placement& placement) {
  return refuse(model, placement);
}

std::unique_ptr<Driver> warp_driver(const Model& model, const Placement& placement) {
  return refuse(model, placement);
}

DriverFactory grid_driver_with(const GridOptions& /*options*/) { return refuse; }

DriverFactory grid_factory(const grid::Setup& /*setup*/) { return refuse; }

std::optional<std::string> why_no_gpu() { return reason; }

}  // namespace microgpt::detail::compiled
