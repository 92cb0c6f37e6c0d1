// The host side that all GPU drivers share: cutting a request into jobs, and moving their data.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "microgpt_cuda/core/device.cuh"
#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/drivers/driver.hpp"

namespace microgpt::detail {

class MICROGPT_LOCAL GpuDriver : public Driver {
 public:
  /// The GPU works on the next job while `sink` reads the last one.
  void generate(const Request& request, const Sink& sink) final {
    const auto steps_per_sample = static_cast<int>(request.prompt.size()) + request.max_tokens - 1;
    const std::uint64_t samples_per_job = std::max(1, steps_per_job_ / steps_per_sample);
    std::uint64_t started = 0;
    const auto start_next = [&](Transfer& transfer) {
      transfer.job =
          request.job(started, static_cast<int>(std::min(samples_per_job, request.samples - started)));
      if (transfer.job.samples > 0) start(transfer);
      started += transfer.job.samples;
    };
    set_prompt(request.prompt);
    start_next(transfers_[0]);
    for (int turn = 0; transfers_[turn].job.samples > 0; turn = 1 - turn) {
      start_next(transfers_[1 - turn]);
      check(cudaEventSynchronize(transfers_[turn].arrived.get()), "finish the GPU's work");
      if (!sink(transfers_[turn].job)) break;
    }
    synchronize(stream_);
  }

  Matrix logits(const std::vector<int>& tokens) final {
    const DeviceScope scope(device_);
    Matrix result(static_cast<int>(tokens.size()), vocabulary_);
    logits_.reserve(result.values.size());
    set_prompt(tokens);
    Job job = on_device(Request{tokens, 1, 0, 0, 1, {}}.job(0, 1));
    job.logits = logits_.data();
    run(job);
    copy(result.values.data(), logits_.data(), result.values.size(), stream_);
    synchronize(stream_);
    return result;
  }

 protected:
  /// `gpu` must be current. `steps_per_job` keeps a job far below a second, so that cancelling is prompt
  /// and no display watchdog fires.
  GpuDriver(const Model& model, const Gpu& gpu, cudaStream_t stream, int steps_per_job)
      : device_(gpu.index),
        vocabulary_(model.config.vocabulary),
        steps_per_job_(steps_per_job),
        own_stream_(stream == nullptr ? make_stream() : Stream()),
        stream_(stream == nullptr ? own_stream_.get() : stream) {
    info.gpu = gpu.name;
  }

  cudaStream_t stream() const { return stream_; }

  /// Does `job`, whose pointers are to GPU memory, on `stream()`. It may return before the GPU is done.
  virtual void run(const Job& job) = 0;

 private:
  /// A job on its way to the host.
  struct Transfer {
    Job job;
    Buffer<int, Memory::pinned> tokens;
    Event arrived = make_event();
  };

  static std::size_t token_count(const Job& job) {
    return static_cast<std::size_t>(job.samples) * job.max_tokens;
  }

  void set_prompt(const std::vector<int>& prompt) {
    const DeviceScope scope(device_);
    prompt_.reserve(prompt.size());
    copy(prompt_.data(), prompt.data(), prompt.size(), stream_);
  }

  Job on_device(Job job) {
    tokens_.reserve(token_count(job));
    job.prompt = prompt_.data();
    job.tokens = tokens_.data();
    return job;
  }

  void start(Transfer& transfer) {
    const DeviceScope scope(device_);
    transfer.tokens.reserve(token_count(transfer.job));
    transfer.job.tokens = transfer.tokens.data();
    run(on_device(transfer.job));
    copy(transfer.tokens.data(), tokens_.data(), token_count(transfer.job), stream_);
    check(cudaEventRecord(transfer.arrived.get(), stream_), "record an event");
  }

  int device_;
  int vocabulary_;
  int steps_per_job_;
  Stream own_stream_;
  cudaStream_t stream_;
  Buffer<int> prompt_;
  Buffer<int> tokens_;
  Buffer<float> logits_;
  Transfer transfers_[2];
};

/// Makes a `Concrete` driver with the placement's GPU current, and leaves the caller's current afterwards.
template <class Concrete>
MICROGPT_LOCAL std::unique_ptr<Driver> make_gpu_driver(const Model& model, const Placement& placement) {
  const Gpu gpu = find_gpu(placement.device);
  const DeviceScope scope(gpu.index);
  return std::make_unique<Concrete>(model, gpu, placement.stream);
}

}  // namespace microgpt::detail
