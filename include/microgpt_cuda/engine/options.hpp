// A model's own options, and the checks of a caller's. runtime/options.hpp has the structs.
#pragma once

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/sampling_limits.hpp"
#include "microgpt_cuda/model/model.hpp"
#include "microgpt_cuda/model/utf8.hpp"
#include "microgpt_cuda/runtime/info.hpp"
#include "microgpt_cuda/runtime/options.hpp"

namespace microgpt {

/// The options that the model's makers meant it to be run with.
inline Options default_options(const Model& model) {
  const GenerationDefaults& defaults = model.defaults;
  Options options;
  options.samples = defaults.samples;
  options.max_tokens = defaults.max_tokens;
  options.sampling = defaults.sampling;
  options.repetition_penalty = defaults.repetition_penalty;
  return options;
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
  detail::validate_repetition_penalty(options.repetition_penalty);
  detail::require_setting(std::isfinite(options.presence_penalty), "the presence penalty",
                          options.presence_penalty, "a finite number (0 is off)");
  detail::require_setting(std::isfinite(options.frequency_penalty), "the frequency penalty",
                          options.frequency_penalty, "a finite number (0 is off)");
  for (const auto& [token, bias] : options.logit_bias) {
    detail::require_setting(bias < detail::infinity, "a logit bias", bias,
                            "a finite number or minus infinity");
  }
  const int logprobs = options.logprobs.value_or(0);
  static_assert(Options::max_logprobs == 64);
  detail::require_setting(logprobs >= 0 && logprobs <= Options::max_logprobs,
                          "the number of best tokens with log-probabilities", logprobs, "from 0 to 64");
  detail::require_setting(options.draft.value_or(0) >= 0, "the number of guessed tokens",
                          options.draft.value_or(0), "0 (off) or more");
  if (options.heal && options.mask)
    throw ArgumentError("token healing and a mask both say what the first token may be; leave one out");
  if (options.heal && options.own_text)
    throw ArgumentError(
        "token healing goes on with the prompt's text, and an answer starts its own; leave it out");
  if (options.constraint && (options.heal || options.mask))
    throw ArgumentError(detail::message(options.heal ? "token healing" : "a mask",
                                        " and a constraint both say what a token may be; leave one out"));
  for (const std::string& text : options.stop) {
    if (text.empty()) throw ArgumentError("a stop string is empty; give some text, or leave it out");
    try {
      detail::decode_utf8(text);
    } catch (const ArgumentError& error) {
      throw ArgumentError(detail::message("in a stop string, ", error.what()));
    }
  }
}

namespace detail {

/// The same, and for those that `model` cannot take.
inline void validate_for(const Options& options, const Model& model) {
  validate(options);
  if (!options.stop.empty()) require_readable(model.tokenizer);
  if (!options.stop.empty() && model.tokenizer.size() == 0)
    throw ArgumentError(
        "the model has no tokenizer, so its samples have no text; leave out the stop strings");
  if (options.heal) require_readable(model.tokenizer);
  if (options.constraint && options.constraint->vocabulary() != model.config.vocabulary)
    throw ArgumentError(message("the constraint was made for a model of ", options.constraint->vocabulary(),
                                " tokens, and this one has ", model.config.vocabulary));
  const auto require_id = [&](const char* option, int token) {
    if (token >= 0 && token < model.config.vocabulary) return;
    throw ArgumentError(
        message(option, " names id ", token, ", and the model's ids are 0 to ", model.config.vocabulary - 1));
  };
  for (const int token : options.end_tokens) require_id("the list of end tokens", token);
  int banned = 0;
  for (const auto& [token, bias] : options.logit_bias) {
    require_id("the logit bias", token);
    banned += std::isinf(bias) ? 1 : 0;
  }
  if (banned == model.config.vocabulary) throw ArgumentError("the logit bias bans every token; leave one");
}

/// The most tokens in a sample.
inline int token_limit(const Options& options, const Model& model) {
  return std::clamp(options.max_tokens.value_or(model.defaults.max_tokens.value_or(INT_MAX)), 1,
                    model.config.context);
}

inline void validate_setup(const Placement& placement, const Capacity& capacity) {
  require_setting(placement.threads >= 0 && placement.threads <= 1024, "the number of threads",
                  placement.threads, "from 0 (automatic) to 1024");
  static_assert(Capacity::max_running == 256);
  require_setting(capacity.running >= 1 && capacity.running <= Capacity::max_running, "Capacity::running",
                  capacity.running, "from 1 to 256");
  require_setting(capacity.waiting >= 0, "Capacity::waiting", capacity.waiting, "0 or more");
  require_setting(capacity.cache_tokens >= 0, "Capacity::cache_tokens", capacity.cache_tokens,
                  "0 (automatic) or more");
  require_setting(capacity.chunk_tokens >= 0, "Capacity::chunk_tokens", capacity.chunk_tokens,
                  "0 (automatic) or more");
}

}  // namespace detail
}  // namespace microgpt
