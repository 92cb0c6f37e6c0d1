// The host's side of the thread kernel.
#pragma once

#include <cstddef>
#include <memory>

#include "microgpt_cuda/micro/folded/bounds.hpp"
#include "microgpt_cuda/micro/gpu_kernel.cuh"
#include "microgpt_cuda/micro/shape.hpp"
#include "microgpt_cuda/micro/thread/kernel.cuh"

namespace microgpt::detail {

template <class Shape>
class MICROGPT_LOCAL ThreadLauncher final : public GpuKernel {
  static_assert(Shape::layers == 1, "the tables hold one layer's keys and values");
  static_assert(Shape::width <= 32, "a thread's vectors must fit in registers");
  static_assert(sizeof(threaded::Constants<Shape>) <= 32'000, "the head must fit in a kernel's parameters");
  static_assert(Shape::context * Shape::vocabulary <= 1 << 16, "a table's entries have 16-bit numbers");

 public:
  ThreadLauncher(const Model& model, const Gpu& gpu, cudaStream_t callers_stream)
      : GpuKernel(model, gpu, callers_stream), config_(model.config) {
    Shape::require_fit(config_, "thread");
    require_shared_memory(shared_bytes_, gpu.shared_memory, "thread");
    const auto folded = folded::fold<Shape>(model);
    const threaded::Tables<Shape> tables(model, *folded);
    constants_ = tables.constants;
    mlp_ = upload(&tables.mlp, 1, stream());
    key_values_ = upload(tables.key_values, stream());
    starts_ = upload(tables.starts, stream());
    view_.mlp = mlp_.data();
    view_.key_values = share_if_it_fits(key_values_, gpu);  // first, since each step reads several
    view_.starts = share_if_it_fits(starts_, gpu);
    lean_fits_model_ = view_.key_values.shared_entries > 0 && config_.activation == Activation::relu &&
                       folded::softmax_is_bounded(*folded, config_);
    const int blocks = resident_blocks(threaded::thread_kernel<Shape, Build::lean>, grid(1), gpu);
    capacity_ = {steps_per_job, blocks * streams_per_block};
    info.driver = "persistent";
    info.kernel = "thread";
  }

 private:
  static constexpr int streams_per_block = threaded::threads * threaded::streams_per_thread<Shape>;

  /// Some tens of milliseconds, in which the idle lanes at the end of a job are lost.
  static constexpr int steps_per_job = 1 << 12;

  template <class Entry>
  threaded::TableView<Entry> share_if_it_fits(const Buffer<Entry>& table, const Gpu& gpu) {
    const std::size_t bytes = table.size() * sizeof(Entry);
    if (shared_bytes_ + bytes > gpu.shared_memory) return {table.data(), 0};
    shared_bytes_ += bytes;
    return {table.data(), static_cast<int>(table.size())};
  }

  Grid grid(int streams) const {
    return {pieces(streams, streams_per_block), threaded::threads, shared_bytes_, stream()};
  }

  void run(const Job& job, const Report& /*report*/) override {
    const bool lean = lean_fits_model_ && !job.sampling.filters() && job.logits == nullptr;
    launch(
        lean ? threaded::thread_kernel<Shape, Build::lean> : threaded::thread_kernel<Shape, Build::general>,
        grid(job.streams), constants_, view_, config_, job);
  }

  Config config_;
  bool lean_fits_model_ = false;
  std::size_t shared_bytes_ = sizeof(threaded::ThreadMemory<Shape>);
  threaded::ModelView<Shape> view_{};
  threaded::Constants<Shape> constants_{};
  Buffer<threaded::Mlp<Shape>> mlp_;
  Buffer<threaded::Start<Shape>> starts_;
  Buffer<threaded::KeyValue<Shape>> key_values_;
};

}  // namespace microgpt::detail
