#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "microgpt_cuda/core/device.cuh"
#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/drivers/switching.hpp"

namespace microgpt::detail {

/// Passes on any new tokens, and says whether to go on. It is empty where nobody watches.
using Report = std::function<bool()>;

/// A driver's GPU and stream.
class MICROGPT_LOCAL OnGpu : public Driver {
 protected:
  /// `gpu` must be current.
  OnGpu(const Gpu& gpu, cudaStream_t stream)
      : device_(gpu.index),
        own_stream_(stream == nullptr ? make_stream() : Stream()),
        stream_(stream == nullptr ? own_stream_.get() : stream) {
    info.gpu = gpu.name;
  }

  int device() const { return device_; }
  cudaStream_t stream() const { return stream_; }

  /// Throws an ArgumentError unless this GPU can write to a caller's `buffer`, and waits until it may.
  void accept_buffer(const void* buffer, const char* name) const {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, buffer), "find where a buffer is");
    const bool elsewhere = attributes.type == cudaMemoryTypeDevice && attributes.device != device_;
    if (attributes.type == cudaMemoryTypeUnregistered || elsewhere) {
      throw ArgumentError(message(name, " is not GPU memory; allocate it with cudaMalloc on GPU ", device_));
    }
    if (own_stream_) synchronize(nullptr);  // the caller may just have cleared the buffer
  }

  /// `generate` where the kernels write straight to host memory, so that the host can watch each token
  /// arrive. `next_job(done)` gives the job that follows `done` samples, and `run(job, done, report)` starts
  /// it. `eager` is as in Request.
  void generate_in_place(const Request& request, bool eager, const Sink& sink,
                         const std::function<Job(std::uint64_t)>& next_job,
                         const std::function<void(const Job&, std::uint64_t, const Report&)>& run) {
    int callers_device = 0;
    check(cudaGetDevice(&callers_device), "find the current GPU");
    const DeviceScope scope(device_);
    synchronize(stream_);  // work that an exception left behind may still be writing there
    Next next = Next::tokens;
    for (std::uint64_t done = 0; next != Next::nothing && done < request.samples;) {
      Job job = next_job(done);
      const auto count = static_cast<std::size_t>(job.samples) * job.max_tokens;
      watched_tokens_.make_room(count);
      std::fill_n(job.tokens = watched_tokens_.data(), count, not_drawn_yet);
      next = Next::tokens;
      const Report report = [&] {
        const DeviceScope for_callbacks(callers_device);
        return next == Next::tokens && (next = sink(job)) == Next::tokens;
      };
      run(job, done, eager ? report : Report());
      while (eager && cudaStreamQuery(stream_) == cudaErrorNotReady && report()) continue;
      synchronize(stream_);
      report();
      done += job.samples;
    }
  }

 private:
  int device_;
  Stream own_stream_;
  cudaStream_t stream_;
  Buffer<int, Memory::pinned> watched_tokens_;
};

/// Makes a `Concrete` driver with the placement's GPU current, and leaves the caller's current afterwards.
template <class Concrete, class... More>
MICROGPT_LOCAL std::unique_ptr<Driver> make_gpu_driver(const Model& model, const Placement& placement,
                                                       const More&... more) {
  const Gpu gpu = find_gpu(placement.device);
  const DeviceScope scope(gpu.index);
  return std::make_unique<Concrete>(model, gpu, placement.stream, more...);
}

/// `usual`, but for the requests where `other_wanted`, which go to what `make_other` makes on the same GPU.
MICROGPT_LOCAL inline std::unique_ptr<Driver> switching(std::unique_ptr<Driver> usual,
                                                        SwitchingDriver::Wanted other_wanted,
                                                        DriverFactory make_other, const Model& model,
                                                        Placement placement) {
  placement.device = find_gpu(placement.device).index;
  return std::make_unique<SwitchingDriver>(std::move(usual), std::move(other_wanted), std::move(make_other),
                                           model, placement);
}

}  // namespace microgpt::detail
