#pragma once

#include <memory>

#include "microgpt_cuda/drivers/folded/bounds.hpp"
#include "microgpt_cuda/drivers/gpu_driver.cuh"
#include "microgpt_cuda/drivers/shape.hpp"
#include "microgpt_cuda/drivers/thread/kernel.cuh"

namespace microgpt {
namespace detail {

template <class Shape>
class MICROGPT_LOCAL ThreadDriver final : public GpuDriver {
  static_assert(Shape::layers == 1, "the tables hold one layer's keys and values");
  static_assert(Shape::width <= 32, "a thread's vectors must fit in registers");
  using Memory = threaded::ThreadMemory<Shape>;

 public:
  ThreadDriver(const Model& model, const Gpu& gpu, cudaStream_t callers_stream)
      : GpuDriver(model, gpu, callers_stream), config_(model.config) {
    Shape::require_fit(config_, "thread");
    require_shared_memory(Memory::bytes(0), gpu.shared_memory, "thread");
    const auto folded = folded::fold<Shape>(model);
    const threaded::Tables<Shape> tables(model, *folded);
    const int entries = config_.context * config_.vocabulary;
    shared_entries_ = Memory::bytes(entries) <= gpu.shared_memory ? entries : 0;
    lean_fits_model_ = shared_entries_ > 0 && config_.activation == Activation::relu &&
                       folded::softmax_is_bounded(*folded, config_);
    projection_ = tables.projection;
    products_ = upload(&tables.products, 1, stream());
    starts_ = upload(tables.starts, stream());
    key_values_ = upload(tables.key_values, stream());
    const int blocks = resident_blocks(threaded::thread_kernel<Shape, Build::lean>, grid(1), gpu);
    capacity_ = {steps_per_job, blocks * streams_per_block};
    info.driver = "persistent";
    info.kernel = "thread";
  }

 private:
  static constexpr int streams_per_block = threaded::threads * threaded::streams_per_thread;

  /// Some tens of milliseconds, in which the idle lanes at the end of a job are lost.
  static constexpr int steps_per_job = 1 << 12;

  Grid grid(int streams) const {
    return {pieces(streams, streams_per_block), threaded::threads, Memory::bytes(shared_entries_), stream()};
  }

  void run(const Job& job, const Report& /*report*/) override {
    const bool lean = lean_fits_model_ && !job.sampling.filters() && job.logits == nullptr;
    const threaded::TablesView<Shape> tables{products_.data(), starts_.data(), key_values_.data(),
                                             shared_entries_};
    launch(
        lean ? threaded::thread_kernel<Shape, Build::lean> : threaded::thread_kernel<Shape, Build::general>,
        grid(job.streams), projection_, tables, config_, job);
  }

  Config config_;
  bool lean_fits_model_ = false;
  int shared_entries_ = 0;
  threaded::Projection<Shape> projection_{};
  Buffer<threaded::Products<Shape>> products_;
  Buffer<threaded::Start<Shape>> starts_;
  Buffer<threaded::KeyValue<Shape>> key_values_;
};

}  // namespace detail

/// The persistent driver with the `thread` kernel: the highest throughput, for a one-layer model of `Shape`.
template <class Shape = MicroShape>
MICROGPT_LOCAL std::unique_ptr<Driver> thread_driver(const Model& model, const Placement& placement) {
  return detail::make_gpu_driver<detail::ThreadDriver<Shape>>(model, placement);
}

}  // namespace microgpt
