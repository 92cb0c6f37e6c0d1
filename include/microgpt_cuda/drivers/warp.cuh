#pragma once

#include <memory>

#include "microgpt_cuda/drivers/small.cuh"
#include "microgpt_cuda/micro/warp/launcher.cuh"

namespace microgpt {

/// The persistent driver with the `warp` kernel: the naive driver's calls in one launch.
/// It takes any `Shape` whose weights fit in a block's shared memory.
template <class Shape = MicroShape>
MICROGPT_LOCAL std::unique_ptr<Driver> warp_driver(const Model& model, const Placement& placement) {
  return detail::kernel_driver(&detail::make_kernel<detail::WarpLauncher<Shape>>, model, placement);
}

}  // namespace microgpt
