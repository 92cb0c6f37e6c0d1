// Qwen2 and Qwen3 as transformers saves them. Their tensors have Llama's names.
#pragma once

#include "microgpt_cuda/io/folder/layer_types.hpp"
#include "microgpt_cuda/io/folder/llama.hpp"

namespace microgpt::detail {

/// What the two share. A window, where it is switched on, starts at the layer `max_window_layers`.
inline Config qwen_config(const Settings& said) {
  const Settings settings = said.or_else(R"({
      "vocab_size": 151936, "intermediate_size": 22016, "num_key_value_heads": 32,
      "max_position_embeddings": 32768, "sliding_window": 4096})");
  Config config = llama_like_config(settings);
  config.start_token = config.end_token = -1;
  const auto slides = [&](int index) {
    return uses_window(settings) && index >= settings.get("max_window_layers", 28);
  };
  read_windows(settings, slides, config);
  const bool is_switched_on = settings.get("use_sliding_window", false);
  for (const LayerConfig& layer : config.own_layers) {
    if (layer.window == 0 || is_switched_on) continue;
    refuse_value(settings.describe("use_sliding_window"), "true, since 'layer_types' has sliding_attention");
  }
  return config;
}

inline Config qwen2_config(const Settings& settings) {
  Config config = qwen_config(settings);
  config.qkv_bias = true;
  return config;
}

inline Config qwen3_config(const Settings& settings) {
  Config config = qwen_config(settings.or_else(R"({"head_dim": 128})"));
  read_attention_bias(settings, config);
  for (LayerConfig& layer : config.own_layers) layer.head_norms = true;
  return config;
}

}  // namespace microgpt::detail
