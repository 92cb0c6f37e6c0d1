// Mistral as transformers saves it. Its tensors have Llama's names.
#pragma once

#include "microgpt_cuda/io/folder/layer_types.hpp"
#include "microgpt_cuda/io/folder/llama.hpp"

namespace microgpt::detail {

/// All layers slide, unless the window is null or `layer_types` says otherwise, as Ministral's does.
inline Config mistral_config(const Settings& said) {
  const Settings settings = said.or_else(R"({
      "intermediate_size": 14336, "num_key_value_heads": 8, "max_position_embeddings": 131072,
      "sliding_window": 4096})");
  Config config = llama_like_config(settings);
  const auto slides = [&](int /*index*/) { return settings.find("sliding_window") != nullptr; };
  read_windows(settings, slides, config);
  return config;
}

}  // namespace microgpt::detail
