// SmolLM3 as transformers saves it. Its tensors have Llama's names.
#pragma once

#include "microgpt_cuda/io/folder/layer_types.hpp"
#include "microgpt_cuda/io/folder/llama.hpp"

namespace microgpt::detail {

/// Despite its name, `no_rope_layers` has a 1 for each layer with RoPE.
inline bool smollm3_turns(const Settings& settings, int layers, int index) {
  const char* key = "no_rope_layers";
  if (settings.find(key) == nullptr) return (index + 1) % settings.size("no_rope_layer_interval", 4) != 0;
  return as<int>(list_by_layer(settings, key, layers)[index], "an entry of " + settings.describe(key)) != 0;
}

/// A window, where it is switched on, goes to the layers without RoPE.
inline Config smollm3_config(const Settings& said) {
  const Settings settings = said.or_else(R"({
      "vocab_size": 128256, "hidden_size": 2048, "num_hidden_layers": 36, "num_attention_heads": 16,
      "num_key_value_heads": 4, "max_position_embeddings": 32768, "rope_theta": 2e6,
      "tie_word_embeddings": true})");
  Config config = llama_like_config(settings);
  config.start_token = 128000;
  config.end_token = 128001;
  read_attention_bias(settings, config);
  config.mlp_bias = settings.get("mlp_bias", false);
  const auto turns = [&](int index) { return smollm3_turns(settings, config.layers, index); };
  const auto slides = [&](int index) { return uses_window(settings) && !turns(index); };
  read_windows(settings, slides, config);
  for (int index = 0; index < config.layers; ++index) {
    if (!turns(index)) config.own_layers[index].rotary.reset();
  }
  return config;
}

}  // namespace microgpt::detail
