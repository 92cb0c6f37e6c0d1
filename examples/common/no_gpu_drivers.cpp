#include "common/drivers.hpp"
#include "microgpt_cuda/drivers/cpu.hpp"

namespace programs {
namespace {
constexpr const char* reason = "this program was built without CUDA";
}

microgpt::DriverFactory gpu_driver_named(const std::string& name) {
  return [name](const microgpt::Model& model, const microgpt::Placement& placement) {
    if (name != "auto" || placement.device) {
      throw microgpt::DeviceError(microgpt::detail::message("no GPU is available (", reason,
                                                            "); use the cpu driver, or rebuild with nvcc"));
    }
    auto driver = microgpt::cpu_driver(model, placement);
    driver->reason = microgpt::detail::message("no GPU is available: ", reason);
    return driver;
  };
}

std::optional<std::string> why_no_gpu() { return reason; }

}  // namespace programs
