// Finding and choosing a GPU, and turning CUDA's status codes into exceptions.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <optional>
#include <string>

#include "microgpt_cuda/core/errors.hpp"

namespace microgpt {

namespace detail {

/// The current GPU's number in CMAKE_CUDA_ARCHITECTURES, such as 90.
inline int current_architecture() {
  int device = 0;
  int major = 0;
  int minor = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
  return 10 * major + minor;
}

inline std::string remedy_for(cudaError_t status) {
  if (status == cudaErrorMemoryAllocation)
    return "; free some, or use fewer streams, a shorter context or a smaller model";
  if (status == cudaErrorInsufficientDriver || status == cudaErrorNoDevice)
    return "; this needs an NVIDIA GPU and a driver as new as the toolkit";
  if (status != cudaErrorNoKernelImageForDevice && status != cudaErrorUnsupportedPtxVersion) return "";
  const int architecture = current_architecture();
  return message("; this program was built for another GPU, so rebuild it with -DCMAKE_CUDA_ARCHITECTURES=",
                 architecture, " or nvcc's -arch=sm_", architecture);
}

}  // namespace detail

/// Throws a DeviceError unless `status` is success. `action` completes "cannot ...".
inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  const std::string remedy = detail::remedy_for(status);
  cudaGetLastError();  // or the caller's next check would find this error again
  throw DeviceError(detail::message("cannot ", action, ": ", cudaGetErrorString(status), remedy));
}

namespace detail {

inline int current_attribute(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 0;
  check(cudaGetDevice(&device), "find the current GPU");
  check(cudaDeviceGetAttribute(&value, attribute, device), "query the GPU");
  return value;
}

}  // namespace detail

/// Why CUDA offers no GPU, or nothing where it offers one.
inline std::optional<std::string> why_no_gpu() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return std::nullopt;
  cudaGetLastError();
  if (status == cudaErrorInsufficientDriver) return "no NVIDIA driver, or one too old for this build";
  return cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status);
}

/// What the drivers need to know of a GPU.
struct Gpu {
  int index = 0;
  std::string name;
  int multiprocessors = 0;
  std::size_t shared_memory = 0;  ///< the most bytes that one block may ask for
};

/// Describes GPU `index`, or the calling thread's current one. Throws a DeviceError where there is none.
inline Gpu find_gpu(std::optional<int> index = std::nullopt) {
  if (const auto reason = why_no_gpu()) {
    throw DeviceError("no GPU is available (" + *reason + "); use the cpu driver");
  }
  int count = 0;
  int current = 0;
  check(cudaGetDeviceCount(&count), "count the GPUs");
  check(cudaGetDevice(&current), "find the current GPU");
  const int chosen = index.value_or(current);
  if (chosen < 0 || chosen >= count) {
    throw DeviceError(detail::message("there is no GPU ", chosen, "; choose one from 0 to ", count - 1));
  }
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, chosen), "query the GPU");
  return {chosen, properties.name, properties.multiProcessorCount, properties.sharedMemPerBlockOptin};
}

/// Makes a GPU the calling thread's current one until the end of the scope.
class DeviceScope {
 public:
  explicit DeviceScope(int index) {
    check(cudaGetDevice(&previous_), "find the current GPU");
    check(cudaSetDevice(index), "select the GPU");
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() { cudaSetDevice(previous_); }

 private:
  int previous_ = 0;
};

}  // namespace microgpt
