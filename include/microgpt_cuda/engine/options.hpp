#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/sampling_limits.hpp"

namespace microgpt {

struct Options {
  std::uint64_t samples = 1;       ///< ignored for a list of prompts, which gets one sample each
  std::uint64_t first_sample = 0;  ///< a sample's text depends on its number and the seed, not on the others
  std::optional<int> max_tokens;   ///< the most new tokens in a sample; the context limits them anyway
  Sampling sampling;
  int streams = 0;  ///< the most samples in flight at once; 0 is as many as fill the GPU
};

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
}

}  // namespace microgpt
