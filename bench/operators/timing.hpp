// Timing calls by replaying a CUDA graph of them.
#pragma once

#include <cuda_runtime.h>

#include <functional>
#include <vector>

namespace bench {

/// Enqueues one call, on one set of inputs and outputs.
using Call = std::function<void(int set, cudaStream_t stream)>;

/// What every way of doing a row's work shares.
struct Trial {
  int sets;
  std::function<void()> poison;  ///< the outputs
  std::function<void()> check;   ///< throws unless the outputs are right
};

/// Whether a graph takes every set, however long that is. Either way no call finds its inputs in the cache.
enum class Length { all_sets, limited };

/// Replays a graph of calls once to check it, then returns a call's microseconds in each timed replay.
std::vector<double> time_calls(const Trial& trial, const Call& call, Length length);

}  // namespace bench
