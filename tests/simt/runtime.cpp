#include "simt/runtime.hpp"

#include <algorithm>
#include <cstdlib>
#include <future>
#include <map>
#include <mutex>
#include <vector>

#include "simt/grid.hpp"
#include "simt/shared_memory.hpp"

using Work = std::function<cudaError_t()>;

struct CUgraph_st {
  std::vector<Work> nodes;
};
struct CUstream_st {
  CUgraph_st* recording = nullptr;
};
struct CUevent_st {};

namespace {

constexpr int multiprocessors = 3;
constexpr std::size_t max_allocation = std::size_t{1} << 34;

std::mutex the_gpu;  // one launch at a time
std::map<const void*, std::size_t> allowed_shared_bytes;

std::size_t shared_limit() {
  return simt::faults.shared_bytes > 0 ? simt::faults.shared_bytes : simt::max_shared_bytes;
}
std::map<const void*, std::size_t> allocations;  // and their sizes

std::future<cudaError_t> overlapping;  // a launch that runs beside the host

cudaError_t await_overlapping() { return overlapping.valid() ? overlapping.get() : cudaSuccess; }

bool is_recording(cudaStream_t stream) { return stream != nullptr && stream->recording != nullptr; }

bool is_cooperative(const cudaLaunchConfig_t& config) {
  return std::any_of(config.attrs, config.attrs + config.numAttrs, [](const cudaLaunchAttribute& attribute) {
    return attribute.id == cudaLaunchAttributeCooperative && attribute.val.cooperative != 0;
  });
}

cudaError_t enqueue(cudaStream_t stream, const Work& work) {
  if (const cudaError_t status = await_overlapping(); status != cudaSuccess) return status;
  if (!is_recording(stream)) return work();
  stream->recording->nodes.push_back(work);
  return cudaSuccess;
}

template <class T>
cudaError_t set(T* target, T value) {
  *target = value;
  return cudaSuccess;
}

template <class T>
cudaError_t destroy(T* object) {
  delete object;
  return cudaSuccess;
}

}  // namespace

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t status) {
  if (status == cudaErrorMemoryAllocation) return "out of memory";
  if (status == cudaErrorNoKernelImageForDevice) return "no kernel image is available";
  if (status == cudaErrorCooperativeLaunchTooLarge) return "too many blocks in cooperative launch";
  return status == cudaErrorLaunchTimeout ? "threads wait at a barrier that others never reach"
                                          : "invalid argument";
}

cudaError_t cudaGetDeviceCount(int* count) { return set(count, 1); }
cudaError_t cudaGetDevice(int* device) { return set(device, 0); }
cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidValue; }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  return set(properties, {"the SIMT stand-in", multiprocessors, shared_limit()});
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  const int values[] = {7, 5, 1, 256, 4 << 20, static_cast<int>(shared_limit()), 5'001'000, multiprocessors};
  return set(value, values[attribute]);
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  const std::lock_guard lock(the_gpu);
  int& left = simt::faults.allocations_left;
  if (left == 0 || bytes > max_allocation || posix_memalign(memory, 256, bytes) != 0)
    return cudaErrorMemoryAllocation;
  if (left > 0) --left;
  std::memset(*memory, 0xff, bytes);
  return set(&allocations[*memory], bytes);
}

cudaError_t cudaFree(void* memory) {
  await_overlapping();
  const std::lock_guard lock(the_gpu);
  allocations.erase(memory);
  std::free(memory);
  return cudaSuccess;
}

/// Knows only the start of an allocation.
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* memory) {
  const std::lock_guard lock(the_gpu);
  return set(attributes,
             {allocations.count(memory) != 0 ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered, 0});
}

cudaError_t cudaMallocHost(void** memory, std::size_t bytes) { return cudaMalloc(memory, bytes); }
cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, int /*kind*/,
                            cudaStream_t stream) {
  return enqueue(stream, [=] {
    std::copy_n(static_cast<const char*>(from), bytes, static_cast<char*>(to));
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                              std::size_t row_bytes, std::size_t rows, int kind, cudaStream_t stream) {
  if (row_bytes > std::min(to_pitch, from_pitch)) return cudaErrorInvalidValue;
  for (std::size_t row = 0; row < rows; ++row)
    cudaMemcpyAsync(static_cast<char*>(to) + row * to_pitch,
                    static_cast<const char*>(from) + row * from_pitch, row_bytes, kind, stream);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t bytes, cudaStream_t stream) {
  return enqueue(stream, [=] {
    std::fill_n(static_cast<char*>(to), bytes, static_cast<char>(byte));
    return cudaSuccess;
  });
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const std::lock_guard lock(the_gpu);
  *free = *total = max_allocation;
  for (const auto& [memory, bytes] : allocations) *free -= bytes;
  if (simt::faults.none_free) *free = 0;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, int /*flags*/) {
  return set(stream, new CUstream_st);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy(stream); }
cudaError_t cudaStreamQuery(cudaStream_t /*stream*/) {
  const bool runs = overlapping.valid() &&
                    overlapping.wait_for(std::chrono::microseconds(100)) != std::future_status::ready;
  return runs ? cudaErrorNotReady : cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return is_recording(stream) ? cudaErrorInvalidValue : await_overlapping();
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, int /*flags*/) { return set(event, new CUevent_st); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }
cudaError_t cudaEventRecord(cudaEvent_t /*event*/, cudaStream_t /*stream*/) { return cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t /*event*/) { return await_overlapping(); }

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int /*mode*/) {
  return set(&stream->recording, new CUgraph_st);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return set(graph, std::exchange(stream->recording, nullptr));
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, int /*flags*/) {
  ++simt::graphs_built;
  return set(executable, new CUgraph_st(*graph));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  for (const Work& node : executable->nodes) {
    if (const cudaError_t status = enqueue(stream, node); status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy(executable); }

namespace simt {

cudaError_t allow_shared_bytes(const void* kernel, std::size_t bytes) {
  const std::lock_guard lock(the_gpu);
  return bytes > shared_limit() ? cudaErrorInvalidValue : set(&allowed_shared_bytes[kernel], bytes);
}

cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel, const std::function<void()>& call) {
  if (config.gridDim.x == 0 || config.blockDim.x == 0 || config.blockDim.x > 1024)
    return cudaErrorInvalidValue;
  if (faults.no_code) return cudaErrorNoKernelImageForDevice;
  const bool cooperative = is_cooperative(config);
  if (cooperative && config.gridDim.x > multiprocessors * blocks_per_multiprocessor)
    return cudaErrorCooperativeLaunchTooLarge;
  const Work run = [=] {
    const std::lock_guard lock(the_gpu);
    const std::size_t allowed = std::min(allowed_shared_bytes[kernel], shared_limit());
    if (config.dynamicSmemBytes > std::max(std::size_t{48} * 1024, allowed)) {
      return cudaErrorInvalidValue;
    }
    return run_grid(config, cooperative, call) ? cudaSuccess : cudaErrorLaunchTimeout;
  };
  if (!cooperative || !faults.overlaps_host) return enqueue(config.stream, run);
  return enqueue(config.stream, [=] {
    overlapping = std::async(std::launch::async, run);
    return cudaSuccess;
  });
}

}  // namespace simt
