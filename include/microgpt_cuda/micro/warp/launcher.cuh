// The host's side of the warp kernel.
#pragma once

#include <cstdint>
#include <memory>

#include "microgpt_cuda/micro/gpu_kernel.cuh"
#include "microgpt_cuda/micro/shape.hpp"
#include "microgpt_cuda/micro/warp/kernel.cuh"

namespace microgpt::detail {

template <class Shape>
class MICROGPT_LOCAL WarpLauncher final : public GpuKernel {
 public:
  WarpLauncher(const Model& model, const Gpu& gpu, cudaStream_t callers_stream)
      : GpuKernel(model, gpu, callers_stream), config_(model.config) {
    Shape::require_fit(config_, "warp");
    require_shared_memory(sizeof(WarpMemory<Shape>), gpu.shared_memory, "warp");
    weights_ = upload(WarpWeights<Shape>::from(model.weights).get(), 1, stream());
    // A step reads every weight, so this many take some tens of milliseconds for any shape.
    capacity_ = {(std::int64_t{1} << 30) / sizeof(WarpWeights<Shape>),
                 resident_blocks(warp_kernel<Shape>, grid(1), gpu)};
    info.driver = "persistent";
    info.kernel = "warp";
  }

 private:
  Grid grid(int streams) const { return {streams, warp::size, sizeof(WarpMemory<Shape>), stream()}; }

  void run(const Job& job, const Report& /*report*/) override {
    launch(warp_kernel<Shape>, grid(job.streams), config_, weights_.data(), job);
  }

  Config config_;
  Buffer<WarpWeights<Shape>> weights_;
};

}  // namespace microgpt::detail
