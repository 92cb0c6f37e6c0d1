#pragma once

/// Marks a function that both the host and the GPU can call.
#ifdef __CUDACC__
#define MICROGPT_HOST_DEVICE __host__ __device__
#else
#define MICROGPT_HOST_DEVICE
#endif

/// Goes before such a template that calls its argument, which only one of the two may be able to.
#ifdef __NVCC__
#define MICROGPT_RUNS_AS_ITS_ARGUMENT _Pragma("nv_exec_check_disable")
#else
#define MICROGPT_RUNS_AS_ITS_ARGUMENT
#endif

/// Marks each function that works on the CPU's vectors, or calls one that does. Only as a part of `run_avx2`
/// or its like is it compiled for that instruction set. A lambda cannot take its place, since nvcc drops a
/// lambda's attributes.
#define MICROGPT_INLINE __attribute__((always_inline))

/// Keeps host code that launches kernels private to its shared library. The dynamic linker would
/// otherwise merge two libraries' copies, and one would launch kernels built for the other's GPU.
#define MICROGPT_LOCAL __attribute__((visibility("hidden")))

/// Marks a function that seldom runs, so that the compiler spends no time on the paths that lead to it.
#define MICROGPT_COLD __attribute__((cold))

// nvcc warns where a template with that mark is private already, by a type from an unnamed namespace.
#ifdef __NVCC__
#pragma nv_diag_suppress 1407
#endif
