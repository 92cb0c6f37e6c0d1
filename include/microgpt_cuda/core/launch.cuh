// Every kernel of the library starts through `launch` and takes its shared memory from `shared_memory`.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <utility>

#include "microgpt_cuda/core/device.cuh"
#include "microgpt_cuda/core/macros.hpp"
#include "microgpt_cuda/core/memory_intrinsics.hpp"

namespace microgpt {

struct Grid {
  int blocks = 1;
  int threads = 32;              ///< in each block
  std::size_t shared_bytes = 0;  ///< for each block
  cudaStream_t stream = nullptr;
  /// Lets the kernel start before the one ahead of it has ended (programmatic dependent launch).
  /// Only for a kernel that `can_overlap` and that calls `await_previous_kernel` before it touches memory.
  bool overlap = false;
  /// Has all the blocks run at once, so that they may wait for each other. They are no more than
  /// `resident_blocks`.
  bool cooperative = false;
};

namespace detail {

/// Throws a DeviceError if the program has no code of `kernel` for the current GPU.
template <class... Parameters>
MICROGPT_LOCAL cudaFuncAttributes load_kernel(void (*kernel)(Parameters...)) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
  return attributes;
}

}  // namespace detail

/// Whether the code of `kernel` that the current GPU runs was compiled for sm_90 or later.
template <class... Parameters>
MICROGPT_LOCAL bool can_overlap(void (*kernel)(Parameters...)) {
  return detail::load_kernel(kernel).ptxVersion >= 90;
}

// These do nothing where launches do not overlap.

/// Lets the next kernel start, once every block has called it or ended.
__device__ inline void release_next_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

/// Waits until the previous kernel has ended and its writes are visible.
__device__ inline void await_previous_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

/// Both, for the start of a short kernel. A long one releases the next near its end: blocks that come early
/// go wherever there is room, and leave the multiprocessors unevenly loaded.
__device__ inline void release_and_await() {
  release_next_kernel();
  await_previous_kernel();
}

namespace detail {

/// When a kernel lets the next one start.
enum class Release {
  before_wait,    ///< the next has weights to fetch, and will not start another early in its turn
  after_wait,     ///< in a run of short kernels, which would else all start and crowd a few multiprocessors
  after_reading,  ///< a long one, once its weights are read
  at_end,         ///< early blocks would go two to a multiprocessor, where some have room and others not yet
};

/// `await_previous_kernel`, with either of the first two releases.
__device__ inline void await_and_release(Release release) {
  if (release == Release::before_wait) release_next_kernel();
  await_previous_kernel();
  if (release == Release::after_wait) release_next_kernel();
}

/// A kernel must ask before it takes more than 48 KB of shared memory.
template <class... Parameters>
MICROGPT_LOCAL void allow_shared_memory(void (*kernel)(Parameters...), std::size_t bytes) {
  if (bytes <= std::size_t{48} * 1024) return;
  // The limit belongs to the kernel, not to one launch. Always asking for the most keeps two threads that
  // launch it with different sizes from lowering each other's limit.
  const int most = current_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) -
                   static_cast<int>(load_kernel(kernel).sharedSizeBytes);
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most),
        "raise a kernel's shared memory");
}

/// `grid` as CUDA takes it.
struct LaunchConfig : cudaLaunchConfig_t {
  explicit LaunchConfig(const Grid& grid)
      : cudaLaunchConfig_t{dim3(grid.blocks), dim3(grid.threads), grid.shared_bytes,
                           grid.stream,       attributes,         0} {
    if (grid.overlap) {
      attributes[numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
      attributes[numAttrs++].val.programmaticStreamSerializationAllowed = 1;
    }
    if (grid.cooperative) {
      attributes[numAttrs].id = cudaLaunchAttributeCooperative;
      attributes[numAttrs++].val.cooperative = 1;
    }
  }

  cudaLaunchAttribute attributes[2] = {};
};

}  // namespace detail

/// How many blocks of `kernel`, each like those of `grid`, run at once on `gpu`, which must be current.
template <class... Parameters>
MICROGPT_LOCAL int resident_blocks(void (*kernel)(Parameters...), const Grid& grid, const Gpu& gpu) {
  detail::allow_shared_memory(kernel, grid.shared_bytes);
  int each = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, grid.threads, grid.shared_bytes),
        "load a kernel");
  if (each == 0) throw UnsupportedError("a block of this kernel does not fit on the " + gpu.name);
  return each * gpu.multiprocessors;
}

/// Enqueues `kernel(arguments...)`. Throws a DeviceError if CUDA refuses the launch.
template <class... Parameters, class... Arguments>
MICROGPT_LOCAL void launch(void (*kernel)(Parameters...), const Grid& grid, Arguments&&... arguments) {
  detail::allow_shared_memory(kernel, grid.shared_bytes);
  const detail::LaunchConfig config(grid);
  check(cudaLaunchKernelEx(&config, kernel, std::forward<Arguments>(arguments)...), "launch a kernel");
}

namespace detail {
#ifdef __CUDACC__
extern __shared__ float4 dynamic_shared_memory[];
#else
extern float4 dynamic_shared_memory[];  // whatever runs the kernels in place of a GPU defines it
#endif
}  // namespace detail

/// The block's `Grid::shared_bytes` of shared memory, aligned to 16 bytes and not initialised.
template <class T>
__device__ T* shared_memory() {
  static_assert(alignof(T) <= alignof(float4));
  return reinterpret_cast<T*>(detail::dynamic_shared_memory);
}

namespace detail {

/// What lies `offset` bytes into it, for a kernel that has no clusters.
template <class T>
__device__ T* shared_at(int offset) {
  return reinterpret_cast<T*>(without_cluster(shared_memory<char>()) + offset);
}

}  // namespace detail

}  // namespace microgpt
