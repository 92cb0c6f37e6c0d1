// What a step of one row costs on the grid kernel and on a graph, by which `auto` chooses. Each waits in
// every layer, and reads the weights. docs/grid.md says where the constants come from.
#pragma once

#include <algorithm>

#include "microgpt_cuda/core/copy_intrinsics.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt::detail::grid {

/// Of the matrices that a step reads, as they lie on a GPU.
inline double matrix_bytes(const Config& config, const Weights& weights) {
  const auto bytes = [&](const Tensor& matrix, Format format) {
    return static_cast<double>(format == Format::dense
                                   ? matrix.size() * size_of(config.type)
                                   : coding(format).bytes(matrix.rows(), matrix.columns()));
  };
  double total = bytes(weights.head(), vocabulary_format(config, weights.head()));
  for (const LayerWeights& layer : weights.layers) {
    for (const Tensor* matrix : {&layer.qkv, &layer.attention_output, &layer.mlp_up, &layer.mlp_down})
      total += bytes(*matrix, layer_format(config, *matrix));
  }
  return total;
}

struct StepCost {
  int layers;
  double bytes;
  double memory_rate;  ///< the GPU's, in bytes a second

  double seconds_on_a_graph() const { return 16e-6 * layers + bytes / memory_rate; }

  /// The kernel waits less, but a few warps of each block have to move all its weights.
  double seconds_on_the_kernel(int blocks, Copies copies) const {
    const double block_rate = copies == Copies::plain ? 3.6e9 : copies == Copies::async ? 18e9 : 33e9;
    return 5e-6 * layers + bytes / std::min(memory_rate, blocks * block_rate);
  }
};

}  // namespace microgpt::detail::grid
