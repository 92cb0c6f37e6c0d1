// The options of a request that microGPT's own kernels implement. `beyond_microgpt` in model/config.hpp does
// the same for a model. All five implement the same, and any other request goes to a backend.
#pragma once

#include "microgpt_cuda/runtime/options.hpp"

namespace microgpt::detail {

/// What `options` asks for that they lack, in words, or null.
/// It names every member, so a new one fails to compile until it is refused or implemented.
inline const char* beyond_small_kernels(const Options& options) {
  [[maybe_unused]] const auto& [samples, first_sample, max_tokens, sampling, streams, repetition_penalty,
                                stop, presence_penalty, frequency_penalty, logit_bias, mask, logprobs,
                                prompt_logprobs, reuse_prefix, heal, draft, constraint, end_tokens,
                                own_text] = options;
  [[maybe_unused]] const auto& [temperature, top_k, top_p, seed, min_p] = sampling;
  if (repetition_penalty != 1) return "repetition penalty";
  if (presence_penalty != 0) return "presence penalty";
  if (frequency_penalty != 0) return "frequency penalty";
  if (!logit_bias.empty()) return "logit bias";
  if (mask) return "mask";
  if (constraint) return "constraints";
  if (!end_tokens.empty()) return "further end tokens";
  if (heal) return "token healing";
  return logprobs || prompt_logprobs ? "log-probabilities" : nullptr;  // no prefix or draft would gain time
}

}  // namespace microgpt::detail
