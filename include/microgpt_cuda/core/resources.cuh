// Move-only owners of CUDA's memory and handles. Each belongs to the GPU that was current when it was made.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/device.cuh"
#include "microgpt_cuda/core/matrix_view.hpp"

namespace microgpt {

enum class Memory {
  device,
  pinned,  ///< host memory that the GPU can copy to and from while the host goes on
};

namespace detail {

template <class Handle, cudaError_t (*Destroy)(Handle)>
struct Destroyer {
  void operator()(Handle handle) const { Destroy(handle); }
};

template <class Handle, cudaError_t (*Destroy)(Handle)>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Handle, Destroy>>;

inline void* allocate(Memory where, std::size_t count, std::size_t element_bytes) {
  void* memory = nullptr;
  const bool fits = count <= SIZE_MAX / element_bytes;
  const std::size_t bytes = count * element_bytes;
  switch (where) {
    case Memory::device:
      check(fits ? cudaMalloc(&memory, bytes) : cudaErrorMemoryAllocation, "allocate GPU memory");
      break;
    case Memory::pinned:
      check(fits ? cudaMallocHost(&memory, bytes) : cudaErrorMemoryAllocation, "allocate pinned host memory");
      break;
  }
  return memory;
}

}  // namespace detail

/// An array of `T`, not initialised.
template <class T, Memory Where = Memory::device>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;
  explicit Buffer(std::size_t size) { make_room(size); }

  T* data() const { return static_cast<T*>(data_.get()); }
  std::size_t size() const { return data_ ? size_ : 0; }

  /// Grows to `count` elements if it has fewer, and then loses its contents. It never shrinks.
  void make_room(std::size_t count) {
    if (count <= size()) return;
    data_.reset();
    data_.reset(detail::allocate(Where, count, sizeof(T)));
    size_ = count;
  }

 private:
  // Untyped, since each kind of std::unique_ptr costs the compiler some eighty functions.
  std::conditional_t<Where == Memory::device, detail::Owner<void*, cudaFree>,
                     detail::Owner<void*, cudaFreeHost>>
      data_;
  std::size_t size_ = 0;
};

using Stream = detail::Owner<cudaStream_t, cudaStreamDestroy>;
using Event = detail::Owner<cudaEvent_t, cudaEventDestroy>;
using Graph = detail::Owner<cudaGraphExec_t, cudaGraphExecDestroy>;

/// A stream that does not wait for the default stream.
inline Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return Stream(stream);
}

/// An event for waiting, not for timing.
inline Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  return Event(event);
}

/// Records, without running it, the work that `enqueue(stream)` puts on the stream that it is given.
template <class Enqueue>
Graph capture(Enqueue enqueue) {
  const Stream stream = make_stream();
  check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeThreadLocal), "begin a graph");
  cudaGraph_t recorded = nullptr;
  try {
    enqueue(stream.get());
  } catch (...) {
    if (cudaStreamEndCapture(stream.get(), &recorded) == cudaSuccess) cudaGraphDestroy(recorded);
    cudaGetLastError();  // or the caller's next check would find the broken capture's error
    throw;
  }
  check(cudaStreamEndCapture(stream.get(), &recorded), "record a graph");
  const detail::Owner<cudaGraph_t, cudaGraphDestroy> owner(recorded);
  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiate(&graph, recorded, 0), "build a graph");
  return Graph(graph);
}

/// Enqueues a copy of `count` elements between any two kinds of memory.
template <class T>
void copy(T* to, const T* from, std::size_t count, cudaStream_t stream) {
  check(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, stream), "copy to or from the GPU");
}

namespace detail {

/// The same for the rows of a matrix, to rows that are `stride` apart.
template <class T>
void copy_rows(T* to, int stride, MatrixView<T> from, cudaStream_t stream) {
  if (from.rows == 0) return;
  check(cudaMemcpy2DAsync(to, stride * sizeof(T), from.data, from.stride * sizeof(T),
                          from.columns * sizeof(T), from.rows, cudaMemcpyDefault, stream),
        "copy to or from the GPU");
}

}  // namespace detail

/// Enqueues setting every byte of `count` elements in GPU memory.
template <class T>
void fill_bytes(T* to, int byte, std::size_t count, cudaStream_t stream) {
  check(cudaMemsetAsync(to, byte, count * sizeof(T), stream), "fill GPU memory");
}

/// Waits for all the work on `stream`.
inline void synchronize(cudaStream_t stream) {
  check(cudaStreamSynchronize(stream), "finish the GPU's work");
}

/// A copy of `count` elements in GPU memory. Waits for `stream`.
template <class T>
Buffer<T> upload(const T* from, std::size_t count, cudaStream_t stream = nullptr) {
  Buffer<T> buffer(count);
  copy(buffer.data(), from, count, stream);
  synchronize(stream);
  return buffer;
}

template <class T>
Buffer<T> upload(const std::vector<T>& from, cudaStream_t stream = nullptr) {
  return upload(from.data(), from.size(), stream);
}

/// A copy of `from` on the host. Waits for `stream`.
template <class T>
std::vector<T> download(const Buffer<T>& from, cudaStream_t stream = nullptr) {
  std::vector<T> result(from.size());
  copy(result.data(), from.data(), from.size(), stream);
  synchronize(stream);
  return result;
}

}  // namespace microgpt
