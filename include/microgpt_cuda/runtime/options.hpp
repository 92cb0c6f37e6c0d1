// What a request asks for, and how much an engine takes on at once.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "microgpt_cuda/core/penalties.hpp"
#include "microgpt_cuda/core/sampling.hpp"
#include "microgpt_cuda/runtime/constraint.hpp"

namespace microgpt {

/// Says which tokens may follow `drawn`, the new tokens of sample number `sample`. `allowed` starts with
/// none. It is called once for each token, on whichever thread is making the step, and every other request
/// waits for it. It must neither use the engine nor destroy one of its Submissions. What it throws fails its
/// own request.
using MaskFunction =
    std::function<void(std::uint64_t sample, const std::vector<int>& drawn, TokenMask& allowed)>;

struct Options {
  static constexpr int max_logprobs = 64;

  std::uint64_t samples = 1;       ///< ignored for a list of prompts, which gets one sample each
  std::uint64_t first_sample = 0;  ///< a sample's text depends on its number and the seed, not on the others
  /// The most new tokens in a sample, or else `Model::defaults.max_tokens`. The context limits them anyway.
  std::optional<int> max_tokens;
  Sampling sampling;
  int streams = 0;  ///< the most samples in flight at once; 0 leaves that to the driver
  /// Divides the logit of each token in the prompt or the sample so far, or multiplies a negative one.
  float repetition_penalty = 1;
  /// A sample ends before the first of these in its new text. One may also be exactly a special token.
  std::vector<std::string> stop = {};
  float presence_penalty = 0;   ///< subtracted from the logit of each token that the sample has drawn
  float frequency_penalty = 0;  ///< the same, once for each time that it was drawn
  std::map<int, float> logit_bias = {};  ///< added to the logits of these ids; minus infinity bans one
  MaskFunction mask = {};
  /// Report the log-probability of each drawn token, and of this many of the most likely ones.
  std::optional<int> logprobs = {};
  bool prompt_logprobs = false;  ///< report the same for the prompt's tokens after its first
  /// Take the KV cache of the prompt's start from earlier requests that set this too, and from sessions.
  bool reuse_prefix = false;
  /// For a prompt that may stop inside a word: draw its last token again, from those that start with that
  /// token's text. `Sample::healed` says how many tokens were taken back.
  bool heal = false;
  /// The most guessed tokens in a step, which can save steps and never change the text. 0 is off. Left out,
  /// the driver guesses as many as are likely to gain time. It may have a lower limit, or not guess at all.
  std::optional<int> draft = {};
  /// The new text follows this, from `Grammars`. It is whole only if the sample finishes with an end token.
  std::shared_ptr<const Constraint> constraint = {};
  std::vector<int> end_tokens = {};  ///< ids that end a sample as the model's own end tokens do
  /// Spell the new tokens as a text of their own, as an answer is. The sample's text then has none of the
  /// prompt, and SentencePiece puts no space before it.
  bool own_text = false;
};

/// How much an engine takes on at once.
struct Capacity {
  static constexpr int max_running = 256;

  int running = max_running;  ///< the most samples in flight
  int waiting = 1024;         ///< how many more `Engine::submit` takes before it refuses
  int cache_tokens = 0;       ///< the most positions in the KV cache; 0 is as many as memory holds
  /// The most prompt tokens in one step, which is how long a prompt can hold up the others. 0, or more than
  /// the driver's own choice, is that choice.
  int chunk_tokens = 0;
};

/// How much an engine has in hand.
struct Usage {
  int running = 0;       ///< samples in flight
  int waiting = 0;       ///< samples that wait for a place or for the KV cache
  int cache_held = 0;    ///< positions of the KV cache that samples hold, in whole pages
  int cache_kept = 0;    ///< those that are kept for later prompts, and given up when needed
  int cache_tokens = 0;  ///< the most that it can have
};

namespace detail {

inline Penalties penalties_of(const Options& options) {
  return {options.repetition_penalty, options.presence_penalty, options.frequency_penalty};
}

inline bool bans(const Options& options, int token) {
  const auto bias = options.logit_bias.find(token);
  return bias != options.logit_bias.end() && bias->second == -infinity;
}

/// Whether it has a bias or a penalty.
inline bool adjusts_logits(const Options& options) {
  return options.repetition_penalty != 1 || options.presence_penalty != 0 || options.frequency_penalty != 0 ||
         !options.logit_bias.empty();
}

}  // namespace detail
}  // namespace microgpt
