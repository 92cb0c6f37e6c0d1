#pragma once

#ifdef MICROGPT_COMPILED
#include "microgpt_cuda/drivers/compiled.hpp"
#else

#include <algorithm>
#include <memory>

#include "microgpt_cuda/drivers/general.cuh"
#include "microgpt_cuda/drivers/gpu_driver.cuh"
#include "microgpt_cuda/micro/naive/step.cuh"

namespace microgpt {
namespace detail {

class MICROGPT_LOCAL GraphDriver final : public GpuDriver {
 public:
  GraphDriver(const Model& model, const Gpu& gpu, cudaStream_t callers_stream)
      : GpuDriver(model, gpu, callers_stream),
        step_(model.config, model.weights, stream()),
        graph_(capture([this](cudaStream_t recording) {
          const bool overlap = can_overlap(naive::embed_kernel<>);
          for (int step = 1; step <= steps_per_graph; ++step) {
            step_.enqueue(recording, overlap, step == steps_per_graph);
          }
        })) {
    capacity_.steps = 4 * naive::Step::steps_per_job(model.config);
    info.driver = "graph";
  }

 private:
  /// More steps spread the cost of starting a graph; fewer waste less after a job's last token.
  static constexpr int steps_per_graph = 16;

  /// Only the GPU knows where samples end. The host enqueues as many steps as are certain to be needed,
  /// and looks at the cursor only after those.
  void run(const Job& job, const Report& report) override {
    step_.begin(job, stream());
    for (Cursor cursor; !cursor.done(job) && (!report || report()); cursor = step_.read_cursor(stream())) {
      const int certain = job.samples - cursor.sample + std::max(0, -cursor.slot());
      for (int replay = 0; replay == 0 || replay * steps_per_graph < certain; ++replay) {
        check(cudaGraphLaunch(graph_.get(), stream()), "launch a graph");
      }
    }
  }

  naive::Step step_;
  Graph graph_;
};

}  // namespace detail

/// The strong baseline, for any model: the naive driver's launches, replayed as a CUDA graph.
/// From sm_90 on, each kernel starts while the one before it still runs. Beyond microGPT's sizes, it decodes
/// up to 16 samples at once.
MICROGPT_LOCAL inline std::unique_ptr<Driver> graph_driver(const Model& model, const Placement& placement) {
  return detail::small_or_general<detail::GraphDriver>(model, placement, detail::operators::Stepping::graph);
}

}  // namespace microgpt

#endif  // MICROGPT_COMPILED
