#pragma once

#include <memory>

#include "microgpt_cuda/drivers/small.cuh"
#include "microgpt_cuda/micro/thread/launcher.cuh"

namespace microgpt {

/// The persistent driver with the `thread` kernel: the highest throughput, for a one-layer model of `Shape`.
template <class Shape = MicroShape>
MICROGPT_LOCAL std::unique_ptr<Driver> thread_driver(const Model& model, const Placement& placement) {
  return detail::kernel_driver(&detail::make_kernel<detail::ThreadLauncher<Shape>>, model, placement);
}

}  // namespace microgpt
