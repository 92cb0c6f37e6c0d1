// Splits an answer, as it is drawn, into its thinking, its text and its calls of tools. Plain C++.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/engine/sample.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace microgpt {
namespace detail {

inline constexpr std::string_view opens_thinking = "<think>";
inline constexpr std::string_view closes_thinking = "</think>";
inline constexpr std::string_view opens_call = "<tool_call>";
inline constexpr std::string_view closes_call = "</tool_call>";

}  // namespace detail

struct AnswerPart {
  enum class Kind { text, thinking, tool_call };

  Kind kind = Kind::text;
  std::string text;        ///< a piece of text or thinking; or a whole call, whose JSON has not been checked
  bool is_closed = false;  ///< whether a call ended with its marker, and not with the answer
};

/// Thinking stands between <think> and </think> at an answer's start, and a call between <tool_call> and
/// </tool_call>. The markers, and the white space beside them, are in no part. All else is, in its order.
class AnswerReader {
 public:
  /// `opening` is the prompt's text, or its end, which may have opened the thinking or a call already.
  AnswerReader(const Tokenizer& tokenizer, std::string_view opening, bool has_tools) : has_tools_(has_tools) {
    for (const std::string_view marker :
         {detail::opens_thinking, detail::closes_thinking, detail::opens_call, detail::closes_call}) {
      if (const auto id = tokenizer.special_id(std::string(marker))) special_.emplace_back(*id, marker);
    }
    opening = opening.substr(0, trimmed_length(opening));
    if (detail::ends_with(opening, detail::opens_thinking)) enter(Place::thinking, 0);
    if (has_tools && detail::ends_with(opening, detail::opens_call)) enter(Place::call, 0);
  }

  /// The parts that `token` makes certain. The last token gives all that is left.
  std::vector<AnswerPart> add(const Token& token) {
    held_ += token.reply;
    for (const auto& [id, marker] : special_) {
      if (token.id == id) held_ += marker;  // a special token has no text
    }
    std::vector<AnswerPart> parts;
    while (read_on(token.last, parts)) continue;
    return parts;
  }

 private:
  enum class Place { start, thinking, text, call };

  static constexpr std::string_view space = " \t\r\n";
  static constexpr std::size_t nowhere = std::string::npos;

  static std::size_t trimmed_length(std::string_view text) { return text.find_last_not_of(space) + 1; }

  /// Whether it got to another place.
  bool read_on(bool is_last, std::vector<AnswerPart>& parts) {
    if (after_marker_) held_.erase(0, held_.find_first_not_of(space));
    after_marker_ = after_marker_ && held_.empty();
    switch (place_) {
      case Place::start:
        return read_start(is_last);
      case Place::thinking:
        return read_up_to(detail::closes_thinking, Place::text, AnswerPart::Kind::thinking, is_last, parts);
      case Place::text:
        if (has_tools_)
          return read_up_to(detail::opens_call, Place::call, AnswerPart::Kind::text, is_last, parts);
        release(held_.size(), AnswerPart::Kind::text, parts);
        return false;
      case Place::call:
        return read_call(is_last, parts);
    }
    return false;
  }

  bool read_start(bool is_last) {
    const std::size_t first = std::min(held_.find_first_not_of(space), held_.size());
    const std::string_view start = std::string_view(held_).substr(first);
    if (detail::starts_with(start, detail::opens_thinking))
      return enter(Place::thinking, first + detail::opens_thinking.size());
    if (!is_last && detail::starts_with(detail::opens_thinking, start)) return false;
    place_ = Place::text;
    return true;
  }

  /// Holds back what may yet become `marker`, and the white space before that.
  bool read_up_to(std::string_view marker, Place next, AnswerPart::Kind kind, bool is_last,
                  std::vector<AnswerPart>& parts) {
    const std::string_view held = held_;
    if (const std::size_t found = held.find(marker); found != nowhere) {
      const std::size_t length = trimmed_length(held.substr(0, found));
      release(length, kind, parts);
      return enter(next, found - length + marker.size());
    }
    std::size_t doubtful = std::min(held.rfind('<'), held.size());
    if (!detail::starts_with(marker, held.substr(doubtful))) doubtful = held.size();
    release(is_last ? held.size() : trimmed_length(held.substr(0, doubtful)), kind, parts);
    return false;
  }

  /// A marker inside one of the JSON's strings closes nothing. The answer's end closes a call too.
  bool read_call(bool is_last, std::vector<AnswerPart>& parts) {
    std::size_t end = 0;
    for (bool in_string = false; end < held_.size(); ++end) {
      if (!in_string && held_.compare(end, detail::closes_call.size(), detail::closes_call) == 0) break;
      if (held_[end] == '"') in_string = !in_string;
      if (in_string && held_[end] == '\\') ++end;
    }
    if (end >= held_.size() && !is_last) return false;
    const std::string_view call = std::string_view(held_).substr(0, end);
    parts.push_back(
        {AnswerPart::Kind::tool_call, std::string(call.substr(0, trimmed_length(call))), end < held_.size()});
    return enter(Place::text, end + detail::closes_call.size());
  }

  void release(std::size_t bytes, AnswerPart::Kind kind, std::vector<AnswerPart>& parts) {
    if (bytes > 0) parts.push_back({kind, held_.substr(0, bytes)});
    held_.erase(0, bytes);
  }

  bool enter(Place place, std::size_t marker_end) {
    held_.erase(0, marker_end);
    place_ = place;
    after_marker_ = true;
    return true;
  }

  bool has_tools_;
  std::vector<std::pair<int, std::string_view>> special_;  // the markers that are special tokens
  Place place_ = Place::start;
  bool after_marker_ = false;
  std::string held_;
};

}  // namespace microgpt
