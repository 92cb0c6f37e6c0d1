// What an Engine returns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace microgpt {

/// Why a sample stopped.
enum class Finish {
  end,        ///< the model drew an end token
  stop,       ///< its text reached one of `Options::stop`
  length,     ///< it reached the token limit
  context,    ///< it filled the context
  cancelled,  ///< a streaming callback returned false
};

constexpr const char* name(Finish finish) {
  switch (finish) {
    case Finish::end:
      return "end";
    case Finish::stop:
      return "stop";
    case Finish::length:
      return "length";
    case Finish::context:
      return "context";
    case Finish::cancelled:
      return "cancelled";
  }
  return "unknown";
}

struct Sample {
  std::uint64_t number = 0;
  std::string text;         ///< the prompt's included, and a stop string not
  std::vector<int> tokens;  ///< the new ids, without the end token, but with those of a stop string
  Finish finish = Finish::end;

  /// How many tokens were drawn, the end token included.
  std::size_t drawn() const { return tokens.size() + (finish == Finish::end ? 1 : 0); }
};

/// One drawn token, as a streaming callback gets it.
struct Token {
  std::uint64_t sample;  ///< its sample's number
  int id;
  /// The text that is now final, in whole characters: a sample's pieces add up to its `text`, so the first
  /// includes the prompt. Valid until the callback returns.
  std::string_view text;
  bool last;  ///< whether it ends its sample
};

}  // namespace microgpt
