// From what a user has asked for to Options. The command, the server and the Python package share this rule.
#pragma once

#include <cstdint>
#include <optional>
#include <random>

#include "microgpt_cuda/engine/options.hpp"

namespace microgpt {

/// What is left out is the model's own choice, and the seed is then a random one.
struct Overrides {
  std::optional<std::uint64_t> samples = {};
  std::optional<int> max_tokens = {};
  std::optional<float> temperature = {};
  std::optional<int> top_k = {};
  std::optional<float> top_p = {};
  std::optional<float> min_p = {};
  std::optional<float> repetition_penalty = {};
  std::optional<std::uint64_t> seed = {};
};

/// The model's own options, but for those that are `given`. Top-k, top-p and min-p do nothing to greedy
/// decoding, so one of them means a temperature of 1 where neither the user nor the model gives one.
inline Options options_with(const Model& model, const Overrides& given) {
  Options options = default_options(model);
  options.samples = given.samples.value_or(options.samples);
  if (given.max_tokens) options.max_tokens = given.max_tokens;
  options.repetition_penalty = given.repetition_penalty.value_or(options.repetition_penalty);

  Sampling& sampling = options.sampling;
  const bool filtered =
      given.top_k.value_or(0) > 0 || given.top_p.value_or(1) < 1 || given.min_p.value_or(0) > 0;
  if (filtered && sampling.temperature == 0) sampling.temperature = 1;
  sampling.temperature = given.temperature.value_or(sampling.temperature);
  sampling.top_k = given.top_k.value_or(sampling.top_k);
  sampling.top_p = given.top_p.value_or(sampling.top_p);
  sampling.min_p = given.min_p.value_or(sampling.min_p);
  sampling.seed = given.seed ? *given.seed : std::random_device{}();
  return options;
}

}  // namespace microgpt
