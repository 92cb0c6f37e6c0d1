// The host's side of microGPT with a launch for each operation: one by one, or replayed as a graph.
#pragma once

#include <algorithm>

#include "microgpt_cuda/micro/gpu_kernel.cuh"
#include "microgpt_cuda/micro/naive/step.cuh"

namespace microgpt::detail {

class MICROGPT_LOCAL NaiveLauncher final : public GpuKernel {
 public:
  NaiveLauncher(const Model& model, const Gpu& gpu, cudaStream_t callers_stream)
      : GpuKernel(model, gpu, callers_stream), step_(model.config, model.weights, stream()) {
    capacity_.steps = naive::Step::steps_per_job(model.config);
    info.driver = "naive";
  }

 private:
  void run(const Job& job, const Report& report) override { step_.run(job, stream(), report); }

  naive::Step step_;
};

class MICROGPT_LOCAL GraphLauncher final : public GpuKernel {
 public:
  GraphLauncher(const Model& model, const Gpu& gpu, cudaStream_t callers_stream)
      : GpuKernel(model, gpu, callers_stream),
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

}  // namespace microgpt::detail
