// From what a user has asked for to Options. The command, the server and the Python package share this rule.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <type_traits>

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
  std::optional<float> presence_penalty = {};
  std::optional<float> frequency_penalty = {};
  std::optional<std::uint64_t> seed = {};
};

namespace detail {

/// A number that changes how a token is drawn. `Owner` is Sampling or Options.
template <class Number, class Owner>
struct SamplerOption {
  using Value = Number;

  const char* name;  ///< Python's keyword and the server's field. With dashes, it is the command's flag
  std::optional<Number> Overrides::* given;
  Number Owner::* member;
  const char* help;  ///< for --help, with its default in brackets

  void set(Options& options, Number value) const {
    if constexpr (std::is_same_v<Owner, Sampling>) {
      options.sampling.*member = value;
    } else {
      options.*member = value;
    }
  }
};

template <class Number, class Owner>
SamplerOption(const char*, std::optional<Number> Overrides::*, Number Owner::*, const char*)
    -> SamplerOption<Number, Owner>;

/// Visits the options that drop unlikely tokens, and so do nothing to greedy decoding.
template <class Visit>
void for_each_filter_option(const Visit& visit) {
  visit(SamplerOption{"top_k", &Overrides::top_k, &Sampling::top_k,
                      "Keep this many tokens [0, off; a folder: its own]"});
  visit(SamplerOption{"top_p", &Overrides::top_p, &Sampling::top_p,
                      "Keep tokens up to this probability [1, off; a folder: its own]"});
  visit(SamplerOption{"min_p", &Overrides::min_p, &Sampling::min_p,
                      "Keep tokens at least this share as likely as the best [0, off]"});
}

/// Visits those and all the others. The command, the server and Python each take whatever is listed here,
/// and `validate` has the ranges.
template <class Visit>
void for_each_sampler_option(const Visit& visit) {
  visit(SamplerOption{"temperature", &Overrides::temperature, &Sampling::temperature,
                      "0 is greedy [0.5; a folder: its own]"});
  for_each_filter_option(visit);
  visit(SamplerOption{"repetition_penalty", &Overrides::repetition_penalty, &Options::repetition_penalty,
                      "Above 1, repeats are less likely [1, off; a folder: its own]"});
  visit(SamplerOption{"presence_penalty", &Overrides::presence_penalty, &Options::presence_penalty,
                      "Take this from the logit of each token drawn so far [0]"});
  visit(SamplerOption{"frequency_penalty", &Overrides::frequency_penalty, &Options::frequency_penalty,
                      "The same, for each time that it was drawn [0]"});
}

/// `options` with the sampler options that are `given`.
inline Options with_sampler_options(Options options, const Overrides& given) {
  for_each_sampler_option([&](const auto& option) {
    if (const auto& value = given.*option.given) option.set(options, *value);
  });
  return options;
}

inline bool turns_a_filter_on(const Overrides& given) {
  Sampling sampling = with_sampler_options({}, given).sampling;
  sampling.temperature = 1;
  return sampling.filters();
}

}  // namespace detail

/// The model's own options, but for those that are `given`. A filter, such as top-p, does nothing to greedy
/// decoding, so giving one means a temperature of 1 where neither the user nor the model gives one.
inline Options options_with(const Model& model, const Overrides& given) {
  Options options = detail::with_sampler_options(default_options(model), given);
  options.samples = given.samples.value_or(options.samples);
  if (given.max_tokens) options.max_tokens = given.max_tokens;

  Sampling& sampling = options.sampling;
  if (!given.temperature && sampling.temperature == 0 && detail::turns_a_filter_on(given))
    sampling.temperature = 1;
  sampling.seed = given.seed ? *given.seed : std::random_device{}();
  return options;
}

}  // namespace microgpt
