#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/philox.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace programs {

/// A model of any shape whose weights depend on `seed` alone. Each matrix is uniform, with a variance of
/// 1 / columns so that values stay near 1. Its tokens are Chinese characters, of which there are enough.
inline microgpt::Model random_model(const microgpt::Config& config, std::uint64_t seed) {
  microgpt::Model model;
  model.config = config;
  model.weights.layers.resize(config.layers);
  std::uint32_t count = 0;
  microgpt::detail::for_each_tensor(
      config, model.weights,
      [&](const std::string& /*name*/, microgpt::Tensor& tensor, int rows, int columns) {
        microgpt::Matrix matrix(rows, columns);
        for (float& value : matrix.values) {
          const double uniform = microgpt::philox({count++, 0, 0, 0}, seed).x * 0x1p-31 - 1;
          value = static_cast<float>(uniform * std::sqrt(3.0 / columns));
        }
        tensor = std::move(matrix);
      });
  std::vector<std::string> tokens(config.vocabulary);
  for (int id = 0; id < config.vocabulary; ++id) {
    if (id != config.start_token && id != config.end_token)
      microgpt::detail::append_utf8(tokens[id], 0x20000 + id);
  }
  model.tokenizer = microgpt::Tokenizer(std::move(tokens));
  return model;
}

}  // namespace programs
