#pragma once

#include "microgpt_cuda/core/device.cuh"
#include "microgpt_cuda/core/resources.cuh"

namespace microgpt::detail {

/// A GPU, and the stream that work for it goes on: the caller's, or one of its own.
class MICROGPT_LOCAL GpuQueue {
 public:
  /// `gpu` must be current.
  GpuQueue(const Gpu& gpu, cudaStream_t stream)
      : device_(gpu.index),
        own_stream_(stream == nullptr ? make_stream() : Stream()),
        stream_(stream == nullptr ? own_stream_.get() : stream) {}

  int device() const { return device_; }
  cudaStream_t stream() const { return stream_; }

  /// Throws an ArgumentError unless this GPU can write to a caller's `buffer`, and waits until it may.
  void accept_buffer(const void* buffer, const char* name) const {
    const DeviceScope scope(device_);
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

}  // namespace microgpt::detail
