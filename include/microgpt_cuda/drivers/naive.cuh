#pragma once

#ifdef MICROGPT_COMPILED
#include "microgpt_cuda/drivers/compiled.hpp"
#else

#include <memory>

#include "microgpt_cuda/drivers/general.cuh"
#include "microgpt_cuda/drivers/gpu_driver.cuh"
#include "microgpt_cuda/micro/naive/step.cuh"

namespace microgpt {
namespace detail {

class MICROGPT_LOCAL NaiveDriver final : public GpuDriver {
 public:
  NaiveDriver(const Model& model, const Gpu& gpu, cudaStream_t callers_stream)
      : GpuDriver(model, gpu, callers_stream), step_(model.config, model.weights, stream()) {
    capacity_.steps = naive::Step::steps_per_job(model.config);
    info.driver = "naive";
  }

 private:
  void run(const Job& job, const Report& report) override { step_.run(job, stream(), report); }

  naive::Step step_;
};

}  // namespace detail

/// The baseline, for any model: one launch for each operation, and the token read back after every step.
MICROGPT_LOCAL inline std::unique_ptr<Driver> naive_driver(const Model& model, const Placement& placement) {
  return detail::small_or_general<detail::NaiveDriver>(model, placement,
                                                       detail::operators::Stepping::launches);
}

}  // namespace microgpt

#endif  // MICROGPT_COMPILED
