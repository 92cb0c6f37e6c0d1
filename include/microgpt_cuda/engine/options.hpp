#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/sampling_limits.hpp"
#include "microgpt_cuda/model/model.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt {

struct Options {
  std::uint64_t samples = 1;       ///< ignored for a list of prompts, which gets one sample each
  std::uint64_t first_sample = 0;  ///< a sample's text depends on its number and the seed, not on the others
  /// The most new tokens in a sample, or else `Model::defaults.max_tokens`. The context limits them anyway.
  std::optional<int> max_tokens;
  Sampling sampling;
  int streams = 0;  ///< the most samples in flight at once; 0 is as many as fill the GPU
  /// Divides the logit of each token in the prompt or the sample so far, or multiplies a negative one.
  float repetition_penalty = 1;
  /// A sample ends before the first of these in its new text. One may also be exactly a special token.
  std::vector<std::string> stop = {};
};

/// The options that the model's makers meant it to be run with.
inline Options default_options(const Model& model) {
  const GenerationDefaults& defaults = model.defaults;
  return {static_cast<std::uint64_t>(defaults.samples),
          0,
          defaults.max_tokens,
          defaults.sampling,
          0,
          defaults.repetition_penalty};
}

/// Throws an ArgumentError that names the first option that is out of range.
inline void validate(const Options& options) {
  validate(options.sampling);
  detail::require_setting(options.streams >= 0, "the number of streams", options.streams,
                          "0 (automatic) or more");
  detail::require_setting(options.max_tokens.value_or(1) >= 1, "the token limit",
                          options.max_tokens.value_or(1), "1 or more");
  detail::require_setting(options.samples <= std::numeric_limits<std::uint64_t>::max() - options.first_sample,
                          "the first sample", options.first_sample,
                          "low enough that the last one's number fits in 64 bits");
  detail::require_setting(options.repetition_penalty > 0 && std::isnormal(options.repetition_penalty),
                          "the repetition penalty", options.repetition_penalty, "above 0 (1 is off)");
  for (const std::string& text : options.stop) {
    if (text.empty()) throw ArgumentError("a stop string is empty; give some text, or leave it out");
    try {
      detail::decode_utf8(text);
    } catch (const ArgumentError& error) {
      throw ArgumentError(detail::message("in a stop string, ", error.what()));
    }
  }
}

}  // namespace microgpt
