// Whether the grid kernel can run a model on a GPU, and how it then lays out a block's shared memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/backends/grid/plan.cuh"
#include "microgpt_cuda/core/shared_memory_limit.hpp"

namespace microgpt::detail::grid {

/// The first thing in `model` that only the operators implement, or nothing.
inline std::string beyond_grid(const Model& model) {
  const Config& config = model.config;
  for (const LayerConfig& layer : config.own_layers) {
    if (layer.head_norms) return "layers with norms on queries and keys";
    if (layer.output_norms) return "layers with norms after a block";
    if (layer.window > 0) return "layers with a sliding window";
    if (layer.parallel) return "layers with a parallel residual";
  }
  if (!config.own_layers.empty()) return "layers with settings of their own";
  if (config.embedding_scale != 1 || config.logit_cap != 0) return "scaled embeddings or capped logits";
  if (config.rotary && config.rotary->amplitude != 1) return "RoPE with an attention factor";
  const Weights& weights = model.weights;
  std::vector<Format> formats{vocabulary_format(config, weights.token_embedding),
                              vocabulary_format(config, weights.head())};
  for (const LayerWeights& layer : weights.layers) {
    for (const Tensor* matrix : {&layer.qkv, &layer.attention_output, &layer.mlp_up, &layer.mlp_down})
      formats.push_back(layer_format(config, *matrix));
  }
  for (const Format format : formats) {
    if (format != Format::dense && format != Format::w4)
      return message("weights in the format ", name(format));
  }
  return "";
}

/// Throws an UnsupportedError for a GPU or a model that lacks what the kernel needs, shared memory aside.
inline void require_fit(const Model& model, const Gpu& gpu) {
  const Config& config = model.config;
  if (const std::string lacking = beyond_grid(model); !lacking.empty())
    throw UnsupportedError(message("the grid kernel does not implement ", lacking));
  int cooperative = 0;
  check(cudaDeviceGetAttribute(&cooperative, cudaDevAttrCooperativeLaunch, gpu.index), "query the GPU");
  if (cooperative == 0)
    throw UnsupportedError("the grid kernel needs a cooperative launch, which this GPU does not offer");
  const bool int4 = layer_format(config, model.weights.layers[0].mlp_up) == Format::w4;
  if (int4 && config.gated_mlp && config.mlp_width % Int4Shape::tile_rows != 0) {
    throw UnsupportedError(
        message("the grid kernel takes a 4-bit gated MLP only if its width is a multiple of 16, not ",
                config.mlp_width));
  }
}

/// Throws an UnsupportedError if a block has no room for the model's vectors and two slots.
inline SharedLayout lay_out(const Config& config, std::size_t available) {
  SharedLayout layout{};
  int used = sizeof(Header);
  const auto take = [&](int count, int bytes) {
    return std::exchange(used, used + round_up(operators::padded(count) * bytes, pack_bytes));
  };
  const int element = size_of(config.type);
  layout.residual = take(config.width, sizeof(float));
  layout.gain = take(config.width, element);
  layout.bias = take(config.width, element);
  layout.input = take(std::max({config.width, config.query_width(), config.mlp_width}), element);
  layout.head = take(3 * operators::padded(config.head_size()), element);
  layout.frequencies = take(config.head_size() / 2, sizeof(float));
  layout.parts = take(most_splits * warp::attention_part_size(config.head_size()), sizeof(float));
  layout.ring.offset = round_up(used, 128);

  // A large slot saves barriers, and many keep more of the ring in flight.
  constexpr int least_slot = 4096;  // a turn of both halves of a gated matrix
  constexpr int good_slot = 34 * 1024;
  require_shared_memory(layout.ring.offset + 2 * least_slot, available, "grid");
  const int room = static_cast<int>(available) - layout.ring.offset;
  layout.ring.slots = std::clamp(room / good_slot, 2, Ring::max_slots);
  layout.ring.slot_bytes = room / layout.ring.slots / 128 * 128;
  return layout;
}

}  // namespace microgpt::detail::grid
