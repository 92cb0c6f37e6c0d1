#pragma once

#include <cstddef>
#include <map>

#include "microgpt_cuda/backends/operators/step_shape.hpp"
#include "microgpt_cuda/core/resources.cuh"

namespace microgpt::detail::operators {

/// A graph for each shape of step. `Addresses` is all the memory that their launches point to.
template <class Addresses>
class MICROGPT_LOCAL Graphs {
 public:
  /// Does what `enqueue(stream)` would. A capture costs several steps' launches, so unless `will_repeat` it
  /// waits until a shape comes a second time.
  template <class Enqueue>
  void launch(const StepShape& shape, const Addresses& addresses, bool will_repeat, cudaStream_t stream,
              Enqueue enqueue) {
    if (addresses != addresses_ || graphs_.size() > most_shapes) graphs_.clear();
    addresses_ = addresses;
    const auto [entry, is_new] = graphs_.try_emplace(shape);
    if (is_new && !will_repeat) return enqueue(stream);
    if (!entry->second) entry->second = capture(enqueue);
    check(cudaGraphLaunch(entry->second.get(), stream), "launch a graph");
  }

 private:
  static constexpr std::size_t most_shapes = 512;

  Addresses addresses_ = {};
  std::map<StepShape, Graph> graphs_;
};

}  // namespace microgpt::detail::operators
