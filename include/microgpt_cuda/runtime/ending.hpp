// The one rule that ends a sample.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/model.hpp"
#include "microgpt_cuda/runtime/options.hpp"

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
  /// `model` and `options` must outlive it. Without `wants_text` it spells only if there are stop strings.
  Ending(const Model& model, const Options& options, Bounds bounds, bool wants_text)
      : stops_(options.stop),
        bounds_(bounds),
        spells_(wants_text || !stops_.empty()),
        own_text_(options.own_text),
        stream_(model.tokenizer) {
    for (const std::string& stop : stops_) {
      if (const auto id = model.tokenizer.special_id(stop)) ending_ids_.emplace_back(*id, Finish::stop);
    }
    ending_ids_.emplace_back(model.config.end_token, Finish::end);
    for (const int id : model.config.more_end_tokens) ending_ids_.emplace_back(id, Finish::end);
    for (const int id : options.end_tokens) ending_ids_.emplace_back(id, Finish::end);
  }

  /// Starts a sample.
  void begin(const int* prompt, int length) {
    left_ = bounds_.most_drawn(length);
    finish_ = length + left_ > bounds_.context ? Finish::context : Finish::length;
    if (spells_) spell_prompt(prompt, own_text_ ? 0 : length);
  }

  /// After `begin`: only the prompt's first `kept` ids stay, and the first token spells the rest again. Stop
  /// strings still count from the end of the whole prompt.
  void take_back(const int* prompt, int kept) {
    const std::size_t stop_free = stop_free_;
    begin(prompt, kept);
    stop_free_ = stop_free;
  }

  /// Whether the sample ends with `token`.
  bool add(int token) {
    for (const auto& [id, finish] : ending_ids_) {
      if (token == id) return end(finish);
    }
    if (spells_ && spell(token)) return end(Finish::stop);
    return --left_ == 0;
  }

  /// The ids that end it at once.
  std::vector<int> end_tokens(int vocabulary) const {
    std::vector<int> ids;
    for (const auto& [id, finish] : ending_ids_) {
      if (id >= 0 && id < vocabulary) ids.push_back(id);
    }
    return ids;
  }

  /// Why, once it has.
  Finish finish() const { return finish_; }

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

  bool end(Finish finish) {
    finish_ = finish;
    return true;
  }

  [[gnu::noinline]] void spell_prompt(const int* prompt, int length) {
    stream_.clear();
    for (int i = 0; i < length; ++i) stream_.add(prompt[i]);
    stop_free_ = stops_.empty() ? nowhere : stream_.text().size();
    stop_at_ = nowhere;
  }

  /// Whether the text now holds a stop string. If not, it moves `stop_free_` on as far as it can go.
  /// Kept out of `add`, which is then inlined where microGPT's names are read by the million.
  [[gnu::noinline]] bool spell(int token) {
    stream_.add(token);
    if (stops_.empty()) return false;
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

  const std::vector<std::string>& stops_;
  // The stops that are special tokens, which no text shows, and then the end tokens.
  std::vector<std::pair<int, Finish>> ending_ids_;
  Bounds bounds_;
  bool spells_;
  bool own_text_;
  TextStream stream_;
  int left_ = 0;
  Finish finish_ = Finish::length;
  std::size_t stop_free_ = nowhere;  // no stop string starts in this many bytes of the text
  std::size_t stop_at_ = nowhere;
};

}  // namespace detail
}  // namespace microgpt
