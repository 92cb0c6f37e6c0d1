// The host side that microGPT's own kernels share: cutting an order into jobs, and moving their data.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "microgpt_cuda/backends/gpu_queue.cuh"
#include "microgpt_cuda/core/size.hpp"
#include "microgpt_cuda/micro/kernel.hpp"

namespace microgpt::detail {

/// Passes on any new tokens, and says whether to go on. It is empty where nobody watches.
using Report = std::function<bool()>;

class MICROGPT_LOCAL GpuKernel : public Kernel {
 public:
  /// The GPU works on the next job while `sink` reads the last one.
  void generate(const Order& order, const Sink& sink) final {
    if (order.eager) return generate_eagerly(order, sink);
    std::uint64_t started = 0;
    const auto start_next = [&](Transfer& transfer) {
      transfer.job = next_job(order, started, most_tokens_in_transfer);
      if (transfer.job.samples > 0) start(transfer, started);
      started += transfer.job.samples;
    };
    upload_prompts(order);
    start_next(transfers_[0]);
    for (int turn = 0; transfers_[turn].job.samples > 0; turn = 1 - turn) {
      start_next(transfers_[1 - turn]);
      check(cudaEventSynchronize(transfers_[turn].arrived.get()), "finish the GPU's work");
      if (sink(transfers_[turn].job) == Next::nothing) break;
    }
    synchronize(stream());
  }

  void generate_into(const Order& order, int* tokens) final {
    const DeviceScope scope(queue_.device());
    if (order.samples > 0) queue_.accept_buffer(tokens, "the tokens' buffer");
    run_all(order, tokens, nullptr);
    synchronize(stream());
  }

  Matrix logits(const Order& order) final {
    const DeviceScope scope(queue_.device());
    Matrix result(static_cast<int>(order.prompt_ids.size()), vocabulary_);
    copy_rows(result.values.data(), result.columns, make_logits(order), stream());
    synchronize(stream());
    return result;
  }

  void logits_into(const Order& order, MatrixView<float> out) final {
    const DeviceScope scope(queue_.device());
    queue_.accept_buffer(out.data, "the logits' buffer");
    copy_rows(out.data, out.stride, make_logits(order), stream());
    synchronize(stream());
  }

 protected:
  /// `gpu` must be current.
  GpuKernel(const Model& model, const Gpu& gpu, cudaStream_t stream)
      : queue_(gpu, stream), vocabulary_(model.config.vocabulary) {
    info.gpu = gpu.name;
  }

  cudaStream_t stream() const { return queue_.stream(); }

  /// Does `job`, whose pointers are to GPU memory, on `stream()`. It may return before the GPU is done.
  /// One that waits between steps calls `report` there.
  virtual void run(const Job& job, const Report& report) = 0;

  /// How large a job may be. Each kernel sets this when it is made.
  struct JobSize {
    /// Of one stream. Far below a second's worth, so that cancelling is prompt and no display watchdog fires.
    std::int64_t steps = 1;
    int streams = 1;  ///< that the GPU can run at once
  } capacity_;

 private:
  /// 16 MB, which bounds the memory for any number of samples.
  static constexpr int most_tokens_in_transfer = 1 << 22;

  /// A job on its way to the host.
  struct Transfer {
    Job job;
    Buffer<int, Memory::pinned> tokens;
    Event arrived = make_event();
  };

  /// The job that follows `done` samples, with pointers to the host.
  Job next_job(const Order& order, std::uint64_t done, int most_tokens) const {
    const auto streams = static_cast<int>(std::min<std::uint64_t>(order.parallelism(), capacity_.streams));
    const auto steps_per_sample =
        std::min<std::int64_t>(order.bounds.context, static_cast<std::int64_t>(order.prompt_ids.size()) +
                                                         order.bounds.max_tokens - 1);
    const std::int64_t samples = streams * std::max<std::int64_t>(1, capacity_.steps / steps_per_sample);
    Job job = order.job(done, static_cast<int>(std::min<std::int64_t>(
                                  samples, pieces(most_tokens, order.bounds.max_tokens))));
    job.streams = std::min(streams, job.samples);
    return job;
  }

  void upload_prompts(const Order& order) {
    const DeviceScope scope(queue_.device());
    const auto send = [&](Buffer<int>& to, const std::vector<int>& from) {
      to.make_room(from.size());
      if (!from.empty()) copy(to.data(), from.data(), from.size(), stream());
    };
    send(prompt_ids_, order.prompt_ids);
    send(prompt_starts_, order.prompt_starts);
  }

  /// Runs `job`, which follows `done` samples, with its pointers moved to the GPU.
  void run_on_device(Job job, std::uint64_t done, int* tokens, float* logits, const Report& report = {}) {
    job.prompt_ids = prompt_ids_.data();
    if (job.prompt_starts != nullptr) job.prompt_starts = prompt_starts_.data() + done;
    job.tokens = tokens;
    job.logits = logits;
    run(job, report);
  }

  void run_all(const Order& order, int* tokens, float* logits) {
    upload_prompts(order);
    for (std::uint64_t done = 0; done < order.samples;) {
      const Job job = next_job(order, done, 1 << 30);
      run_on_device(job, done, tokens + done * order.bounds.max_tokens, logits);
      done += job.samples;
    }
  }

  /// The kernel writes straight to host memory, so that the host can watch each token arrive. A cancelled
  /// launch still runs to its end, so a job here has only one sample for each stream.
  void generate_eagerly(const Order& order, const Sink& sink) {
    upload_prompts(order);
    int callers_device = 0;
    check(cudaGetDevice(&callers_device), "find the current GPU");
    const DeviceScope scope(queue_.device());
    synchronize(stream());  // work that an exception left behind may still be writing there
    Next next = Next::tokens;
    for (std::uint64_t done = 0; next != Next::nothing && done < order.samples;) {
      Job job = next_job(order, done, most_tokens_in_transfer);
      job.samples = job.streams;
      const auto count = static_cast<std::size_t>(job.samples) * job.max_tokens;
      watched_tokens_.make_room(count);
      std::fill_n(job.tokens = watched_tokens_.data(), count, not_drawn_yet);
      next = Next::tokens;
      const Report report = [&] {
        const DeviceScope for_callbacks(callers_device);
        return next == Next::tokens && (next = sink(job)) == Next::tokens;
      };
      run_on_device(job, done, job.tokens, nullptr, report);
      while (cudaStreamQuery(stream()) == cudaErrorNotReady && report()) continue;
      synchronize(stream());
      report();
      done += job.samples;
    }
  }

  /// Enqueues the logits, into memory that lasts until the next call.
  MatrixView<float> make_logits(const Order& order) {
    logits_.make_room(order.prompt_ids.size() * vocabulary_);
    tokens_.make_room(order.samples);
    run_all(order, tokens_.data(), logits_.data());
    return {logits_.data(), static_cast<int>(order.prompt_ids.size()), vocabulary_};
  }

  void start(Transfer& transfer, std::uint64_t done) {
    const DeviceScope scope(queue_.device());
    const auto count = static_cast<std::size_t>(transfer.job.samples) * transfer.job.max_tokens;
    tokens_.make_room(count);
    transfer.tokens.make_room(count);
    transfer.job.tokens = transfer.tokens.data();
    run_on_device(transfer.job, done, tokens_.data(), nullptr);
    copy(transfer.tokens.data(), tokens_.data(), count, stream());
    check(cudaEventRecord(transfer.arrived.get(), stream()), "record an event");
  }

  GpuQueue queue_;
  int vocabulary_;
  Buffer<int> prompt_ids_;
  Buffer<int> prompt_starts_;
  Buffer<int> tokens_;
  Buffer<float> logits_;
  Buffer<int, Memory::pinned> watched_tokens_;
  Transfer transfers_[2];
};

/// Makes a `Launcher` with the placement's GPU current, and leaves the caller's current afterwards.
template <class Launcher, class... More>
MICROGPT_LOCAL std::unique_ptr<Kernel> make_kernel(const Model& model, const Placement& placement,
                                                   const More&... more) {
  const Gpu gpu = find_gpu(placement.device);
  const DeviceScope scope(gpu.index);
  return std::make_unique<Launcher>(model, gpu, placement.stream, more...);
}

}  // namespace microgpt::detail
