// What the general driver needs of a persistent kernel, which it does not compile itself.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "microgpt_cuda/backends/operators/batch.cuh"
#include "microgpt_cuda/backends/operators/forward.cuh"

namespace microgpt::detail::operators {

/// Steps of a batch's first sample, whose earlier tokens are in the cache's first sequence.
template <class T>
struct Steps {
  int count;  ///< at most
  Batch* batch;
  /// The first layer's, as HND pages of `Cache::page_size` positions. A cache's first sequence has them in
  /// order.
  T* keys;
  T* values;
  std::ptrdiff_t cache_stride;  ///< elements to the next layer's
  float* logits;                ///< gets each step's
  Sampling sampling;
  Penalty penalty;
  EndTokens end_tokens;
  int* running;  ///< as in advance_kernel
};

template <class T>
class Loop {
 public:
  Loop() = default;
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  virtual ~Loop() = default;

  /// Makes the steps, none of which reaches position `context`, and waits for them. Meanwhile it calls
  /// `go_on`, if there is one, and cancels when that says no.
  virtual void run(Steps<T> steps, int context, const std::function<bool()>& go_on) = 0;
};

template <class T>
using MakeLoop = std::function<std::unique_ptr<Loop<T>>(const Forward<T>&, cudaStream_t)>;

}  // namespace microgpt::detail::operators
