// The host's side of the folded kernel.
#pragma once

#include <cstddef>
#include <memory>

#include "microgpt_cuda/micro/folded/bounds.hpp"
#include "microgpt_cuda/micro/folded/kernel.cuh"
#include "microgpt_cuda/micro/gpu_kernel.cuh"
#include "microgpt_cuda/micro/shape.hpp"

namespace microgpt::detail {

template <class Shape>
class MICROGPT_LOCAL FoldedLauncher final : public GpuKernel {
  static_assert(Shape::layers == 1, "folding works on one layer");
  static_assert(Shape::vocabulary <= warp::size, "the draw needs a lane for each token");
  static_assert(folded::group_size % Shape::heads == 0, "the heads must be 1, 2, 4, 8 or 16");
  static_assert(folded::threads<Shape> <= 256, "a block this large leaves a thread too few registers");
  static_assert(Shape::context * Shape::head_size <= 64, "a head's keys and values must fit in registers");

 public:
  FoldedLauncher(const Model& model, const Gpu& gpu, cudaStream_t callers_stream)
      : GpuKernel(model, gpu, callers_stream), config_(model.config) {
    Shape::require_fit(config_, "folded");
    tables_fit_ = Memory::bytes(config_.vocabulary) <= gpu.shared_memory;
    require_shared_memory(shared_bytes(), gpu.shared_memory, "folded");
    const auto weights = folded::fold<Shape>(model);
    lean_fits_model_ = config_.activation == Activation::relu && folded::cannot_overflow(*weights, config_);
    weights_ = upload(weights.get(), 1, stream());
    capacity_ = {steps_per_job, resident_blocks(kernel(Build::lean), grid(1), gpu)};
    info.driver = "persistent";
    info.kernel = "folded";
  }

 private:
  using Memory = folded::FoldedMemory<Shape>;
  using Function = void (*)(KernelConfig, const folded::FoldedWeights<Shape>*, Job);

  /// At most some tens of milliseconds, in which loading the tables is lost.
  static constexpr int steps_per_job = 1 << 17;

  std::size_t shared_bytes() const { return Memory::bytes(tables_fit_ ? config_.vocabulary : 0); }

  /// Tables in global memory are rare, so they get no lean build for every program to compile.
  Function kernel(Build build) const {
    if (!tables_fit_) return folded::folded_kernel<Shape, Build::general, folded::Tables::global>;
    return build == Build::lean      ? folded::folded_kernel<Shape, Build::lean>
           : build == Build::general ? folded::folded_kernel<Shape, Build::general>
                                     : folded::folded_kernel<Shape, Build::lean_with_filters>;
  }

  Grid grid(int streams) const { return {streams, folded::threads<Shape>, shared_bytes(), stream()}; }

  void run(const Job& job, const Report& /*report*/) override {
    const bool prompted = job.prompt_starts != nullptr || job.shared_length > 1;
    const Build build = !lean_fits_model_ || prompted || job.logits != nullptr ? Build::general
                        : job.sampling.filters()                               ? Build::lean_with_filters
                                                                               : Build::lean;
    launch(kernel(build), grid(job.streams), config_, weights_.data(), job);
  }

  Config config_;
  bool tables_fit_ = false;  // in shared memory
  bool lean_fits_model_ = false;
  Buffer<folded::FoldedWeights<Shape>> weights_;
};

}  // namespace microgpt::detail
