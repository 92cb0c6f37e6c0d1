#pragma once

#include <memory>

#include "microgpt_cuda/drivers/small.cuh"
#include "microgpt_cuda/micro/folded/launcher.cuh"

namespace microgpt {

/// The persistent driver with the `folded` kernel: the lowest latency, for a one-layer model of `Shape`.
template <class Shape = MicroShape>
MICROGPT_LOCAL std::unique_ptr<Driver> folded_driver(const Model& model, const Placement& placement) {
  return detail::kernel_driver(&detail::make_kernel<detail::FoldedLauncher<Shape>>, model, placement);
}

}  // namespace microgpt
