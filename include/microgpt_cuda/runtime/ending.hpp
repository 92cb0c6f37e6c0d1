// The one rule that ends a sample.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/model/model.hpp"

namespace microgpt {

/// Why a sample stopped.
enum class Finish {
  end,        ///< the model drew an end token
  stop,       ///< its text reached one of `Options::stop`
  length,     ///< it reached the token limit
  context,    ///< it filled the context
  cancelled,  ///< a streaming callback returned false, or its request was cancelled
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

namespace detail {

/// How long a sample may get.
struct Bounds {
  int max_tokens = 1;
  int context = 1;  ///< the most tokens that may be fed, which the last one drawn never is

  int most_drawn(int prompt_length) const { return std::min(max_tokens, context - prompt_length + 1); }
};

/// Follows a sample token by token. Stop strings are found in its text, so it spells that too.
class Ending {
 public:
  /// `model` and `stops` must outlive it. Without `wants_text` it spells only where there are stop strings.
  Ending(const Model& model, const std::vector<std::string>& stops, Bounds bounds, bool wants_text)
      : config_(model.config),
        stops_(stops),
        bounds_(bounds),
        spells_(wants_text || !stops.empty()),
        stream_(model.tokenizer) {
    for (const std::string& stop : stops) {
      if (const auto id = model.tokenizer.special_id(stop)) stop_ids_.push_back(*id);
    }
  }

  /// Starts a sample.
  void begin(const int* prompt, int length) {
    left_ = bounds_.most_drawn(length);
    at_limit_ = length + left_ > bounds_.context ? Finish::context : Finish::length;
    if (!spells_) return;
    stream_.clear();
    for (int i = 0; i < length; ++i) stream_.add(prompt[i]);
    stop_free_ = stops_.empty() ? nowhere : stream_.text().size();
    stop_at_ = nowhere;
  }

  /// Why the sample ends with `token`, if it does.
  std::optional<Finish> add(int token) {
    if (std::find(stop_ids_.begin(), stop_ids_.end(), token) != stop_ids_.end()) return Finish::stop;
    if (config_.is_end(token)) return Finish::end;
    if (spells_) stream_.add(token);
    if (!stops_.empty() && find_stop()) return Finish::stop;
    if (--left_ == 0) return at_limit_;
    return std::nullopt;
  }

  /// The most tokens that can still be drawn.
  int tokens_left() const { return left_; }

  /// The part of the text that no later token can change, or make the start of a stop string.
  std::string_view settled_text() const {
    return std::string_view(stream_.text()).substr(0, std::min(stop_free_, stream_.settled()));
  }

  /// The whole text, up to any stop string. Only `begin` may follow.
  std::string_view final_text() {
    stream_.finish();
    return std::string_view(stream_.text()).substr(0, stop_at_);
  }

 private:
  static constexpr std::size_t nowhere = std::string::npos;

  /// If there is none, it moves `stop_free_` on as far as it can go.
  bool find_stop() {
    for (const std::string& stop : stops_)
      stop_at_ = std::min(stop_at_, stream_.text().find(stop, stop_free_));
    if (stop_at_ != nowhere) return true;
    const std::string_view settled = std::string_view(stream_.text()).substr(0, stream_.settled());
    const auto may_start_here = [&](std::string_view stop) {
      return stop.substr(0, settled.size() - stop_free_) == settled.substr(stop_free_);
    };
    while (stop_free_ < settled.size() && std::none_of(stops_.begin(), stops_.end(), may_start_here))
      ++stop_free_;
    return false;
  }

  const Config& config_;
  const std::vector<std::string>& stops_;
  std::vector<int> stop_ids_;  // the stops that are special tokens, which no text shows
  Bounds bounds_;
  bool spells_;
  TextStream stream_;
  int left_ = 0;
  Finish at_limit_ = Finish::length;
  std::size_t stop_free_ = nowhere;  // no stop string starts in this many bytes of the text
  std::size_t stop_at_ = nowhere;
};

}  // namespace detail
}  // namespace microgpt
