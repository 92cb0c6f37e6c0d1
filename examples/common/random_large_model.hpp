#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "microgpt_cuda/model/model.hpp"

namespace programs {

/// A model of any size with random weights and no tokenizer, made in a moment: its tensors are stretches,
/// from random places, of a few arrays. Gains lie near 1, and other values have a deviation near 1 /
/// sqrt(width).
inline microgpt::Model random_large_model(const microgpt::Config& config, std::uint64_t seed) {
  using microgpt::Tensor;
  std::mt19937_64 generator(seed);
  const auto uniform = [&](std::size_t count, float centre, float reach) {
    std::uniform_real_distribution<float> distribution(centre - reach, centre + reach);
    return microgpt::with_element(config.type, [&](auto element) {
      const auto values = std::make_shared<std::vector<decltype(element)>>(count);
      for (auto& value : *values) value = microgpt::from_float<decltype(element)>(distribution(generator));
      return std::shared_ptr<const char>(values, reinterpret_cast<const char*>(values->data()));
    });
  };
  const auto stretch = static_cast<std::size_t>(std::min<std::int64_t>(config.parameters(), 1 << 21));
  const auto values = uniform(2 * stretch, 0, std::sqrt(3.F / static_cast<float>(config.width)));

  microgpt::Model model;
  model.config = config;
  model.weights.layers.resize(config.layers);
  microgpt::detail::for_each_tensor(
      config, model.weights, [&](const std::string& name, Tensor& tensor, int rows, int columns) {
        std::vector<Tensor> parts;
        for (int done = 0; done < rows; done += parts.back().rows()) {
          const bool gain = name.find("gain") != std::string::npos;
          const auto start = gain ? uniform(columns, 1, 0.25F)
                                  : std::shared_ptr<const char>(
                                        values, values.get() + generator() % stretch * size_of(config.type));
          parts.emplace_back(
              Tensor::Part{start, config.type, std::min(rows - done, static_cast<int>(stretch / columns))},
              columns);
        }
        tensor = Tensor::stack(parts);
      });
  return model;
}

/// A shape with GPT-2's options, in f16, and no end token.
inline microgpt::Config gpt2_config(int layers, int width, int heads, int context = 1024,
                                    int vocabulary = 50257) {
  microgpt::Config config{
      layers, width, heads, 4 * width, context, vocabulary, -1, -1, microgpt::Activation::gelu_tanh,
      false,  true};
  config.type = microgpt::ElementType::f16;
  config.norm = microgpt::NormKind::layer;
  config.norm_gain = config.norm_bias = config.final_norm = true;
  config.qkv_bias = config.attention_output_bias = config.mlp_bias = true;
  return config;
}

/// And with Llama's, in bf16.
inline microgpt::Config llama_config(int layers, int width, int heads, int kv_heads, int mlp_width,
                                     int context, int vocabulary) {
  microgpt::Config config{
      layers, width, heads, mlp_width, context, vocabulary, -1, -1, microgpt::Activation::silu, false, true};
  config.type = microgpt::ElementType::bf16;
  config.norm_gain = config.final_norm = config.gated_mlp = true;
  config.rotary = microgpt::Rotary{};
  config.own_kv_heads = kv_heads;
  return config;
}

/// `llama` with Qwen3's heads, which have a size of their own and norms.
inline microgpt::Config as_qwen3(microgpt::Config llama, int head_size) {
  llama.own_head_size = head_size;
  llama.rotary.emplace().theta = 1e6;
  microgpt::LayerConfig layer = llama.layer(0);
  layer.head_norms = true;
  llama.own_layers.assign(llama.layers, layer);
  return llama;
}

/// And with all of Gemma 3's options. Every `period`th layer sees the whole text, and the others a `window`.
inline microgpt::Config as_gemma3(const microgpt::Config& llama, int head_size, int window, int period) {
  microgpt::Config config = as_qwen3(llama, head_size);
  config.activation = microgpt::Activation::gelu_tanh;
  config.embedding_scale = std::sqrt(static_cast<float>(config.width));
  for (int index = 0; index < config.layers; ++index) {
    microgpt::LayerConfig& layer = config.own_layers[index];
    layer.output_norms = true;
    if ((index + 1) % period == 0) continue;
    layer.window = window;
    layer.rotary = microgpt::Rotary{};
  }
  return config;
}

}  // namespace programs
