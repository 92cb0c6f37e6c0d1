// The CPU driver in microgpt_cuda::engine. A program that calls no other links no kernel.
#include "microgpt_cuda/drivers/compiled.hpp"
#include "microgpt_cuda/drivers/cpu.hpp"

namespace microgpt::detail::compiled {

std::unique_ptr<Driver> cpu_driver(const Model& model, const Placement& placement) {
  return microgpt::cpu_driver(model, placement);
}

}  // namespace microgpt::detail::compiled
