// What an Engine returns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/runtime/ending.hpp"
#include "microgpt_cuda/runtime/logprobs.hpp"

namespace microgpt {

struct Sample {
  std::uint64_t number = 0;
  std::string text;         ///< the prompt's included, and a stop string not
  std::vector<int> tokens;  ///< the new ids, without the end token, but with those of a stop string
  Finish finish = Finish::end;
  std::size_t reply_start = 0;                      ///< the bytes of `text` that are the prompt's
  std::vector<TokenLogprobs> logprobs = {};         ///< for each of `tokens`, if the options ask
  std::vector<TokenLogprobs> prompt_logprobs = {};  ///< for each of the prompt's but the first, the same
  int reused = 0;  ///< how many of the prompt's tokens an earlier request had left in the KV cache
  int healed = 0;  ///< how many of the prompt's last tokens `Options::heal` replaced by the first of `tokens`
  int guessed = 0;  ///< how many of the drawn tokens a draft gained, so that they took no step of their own
  std::optional<TokenLogprobs> end_logprobs = {};  ///< the end token's, if the options ask

  /// The new text alone.
  std::string reply() const { return text.substr(reply_start); }

  /// How many tokens were drawn, the end token included.
  std::size_t drawn() const { return tokens.size() + (finish == Finish::end ? 1 : 0); }
};

/// One drawn token, as a streaming callback gets it.
struct Token {
  std::uint64_t sample;  ///< its sample's number
  int id;                ///< or `no_token` for the end of a submitted sample that was cancelled
  /// The text that is now final, in whole characters: a sample's pieces add up to its `text`, so the first
  /// includes the prompt. Valid until the callback returns, or the next token is read.
  std::string_view text;
  bool last;                    ///< whether it ends its sample
  std::string_view reply = {};  ///< `text` without any of the prompt
  /// Null unless the options ask, and for an end token. Valid as long as `text` is.
  const TokenLogprobs* logprobs = nullptr;
};

}  // namespace microgpt
