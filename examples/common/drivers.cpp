#include "common/drivers.hpp"

#include "microgpt_cuda/drivers/cpu.hpp"

namespace programs {

microgpt::DriverFactory driver_named(const std::string& driver, const std::string& kernel) {
  if (kernel == "auto") return driver == "cpu" ? microgpt::cpu_driver : gpu_driver_named(driver);
  if (driver == "auto" || driver == "persistent") return gpu_driver_named(kernel);
  throw microgpt::ArgumentError("the " + driver +
                                " driver has no kernels to choose from; leave out --kernel");
}

}  // namespace programs
