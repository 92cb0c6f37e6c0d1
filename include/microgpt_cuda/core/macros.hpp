#pragma once

/// Marks a function that both the host and the GPU can call.
#ifdef __CUDACC__
#define MICROGPT_HOST_DEVICE __host__ __device__
#else
#define MICROGPT_HOST_DEVICE
#endif

/// Keeps host code that launches kernels private to its shared library. The dynamic linker would
/// otherwise merge two libraries' copies, and one would launch kernels built for the other's GPU.
#define MICROGPT_LOCAL __attribute__((visibility("hidden")))

/// Marks a function that seldom runs, so that the compiler spends no time on the paths that lead to it.
#define MICROGPT_COLD __attribute__((cold))

// nvcc warns where a template with that mark is private already, by a type from an unnamed namespace.
#ifdef __NVCC__
#pragma nv_diag_suppress 1407
#endif
