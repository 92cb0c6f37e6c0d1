#pragma once

#include <memory>

#include "microgpt_cuda/core/device.cuh"
#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/drivers/driver.hpp"

namespace microgpt::detail {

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

 private:
  int device_;
  Stream own_stream_;
  cudaStream_t stream_;
};

/// Makes a `Concrete` driver with the placement's GPU current, and leaves the caller's current afterwards.
template <class Concrete, class... More>
MICROGPT_LOCAL std::unique_ptr<Driver> make_gpu_driver(const Model& model, const Placement& placement,
                                                       const More&... more) {
  const Gpu gpu = find_gpu(placement.device);
  const DeviceScope scope(gpu.index);
  return std::make_unique<Concrete>(model, gpu, placement.stream, more...);
}

}  // namespace microgpt::detail
