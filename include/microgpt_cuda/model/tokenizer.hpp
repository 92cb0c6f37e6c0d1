#pragma once

#include <cstddef>
#include <cstdint>
#include <iomanip>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/hangul.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt {

/// Maps text to ids and back, one Unicode code point a token. A model that spells Korean in jamo still
/// reads and writes ordinary syllables.
class Tokenizer {
 public:
  Tokenizer() = default;

  /// `tokens[id]` is one code point in UTF-8, or empty for a special token, which has no text.
  explicit Tokenizer(std::vector<std::string> tokens) : tokens_(std::move(tokens)) {
    for (int id = 0; id < size(); ++id) {
      const std::u32string points = detail::decode_utf8(tokens_[id]);
      if (points.size() > 1) {
        throw ModelError(detail::message("token ", id, " is ", detail::quote(tokens_[id]),
                                         ", but a token must be one character"));
      }
      if (!points.empty() && !ids_.emplace(points[0], id).second) {
        throw ModelError("the vocabulary holds " + detail::quote(tokens_[id]) + " twice");
      }
      has_jamo_ = has_jamo_ || (!points.empty() && detail::hangul::is_vowel(points[0]));
    }
  }

  int size() const { return static_cast<int>(tokens_.size()); }
  const std::vector<std::string>& tokens() const { return tokens_; }

  /// The ids of `text`, with no special token. Throws an ArgumentError for a character that has none.
  std::vector<int> encode(std::string_view text) const {
    std::vector<int> ids;
    std::size_t position = 0;
    for (const char32_t point : detail::hangul::compose(detail::decode_utf8(text))) {
      ++position;
      const bool whole = ids_.count(point) != 0;
      for (const char32_t part : whole ? std::u32string{point} : detail::hangul::decompose(point)) {
        const auto found = ids_.find(part);
        if (found == ids_.end()) throw unknown_character(point, position);
        ids.push_back(found->second);
      }
    }
    return ids;
  }

  /// The text of `ids`. One that is special or unknown adds nothing.
  std::string decode(const std::vector<int>& ids) const {
    std::string text;
    for (const int id : ids) append(text, id);
    return text;
  }

  /// Adds the text of `id` to `text`, which must be UTF-8. That can change its last character.
  void append(std::string& text, int id) const {
    if (id < 0 || id >= size()) return;
    const std::string& token = tokens_[id];
    if (token.size() == 1) {
      text += token[0];
    } else if (!has_jamo_ || !detail::hangul::join_to_end(text, token)) {
      text += token;
    }
  }

  /// How many bytes at the start of `text` no later `append` can change.
  std::size_t settled(std::string_view text) const {
    return has_jamo_ && detail::hangul::ends_open(text) ? text.size() - detail::hangul::bytes : text.size();
  }

 private:
  static ArgumentError unknown_character(char32_t point, std::size_t position) {
    std::string character;
    detail::append_utf8(character, point);
    return ArgumentError{detail::message("character ", position, ", ", detail::quote(character), " (U+",
                                         std::hex, std::uppercase, std::setfill('0'), std::setw(4),
                                         std::uint32_t{point}, "), is not in the model's vocabulary")};
  }

  std::vector<std::string> tokens_;
  std::unordered_map<char32_t, int> ids_;
  bool has_jamo_ = false;
};

}  // namespace microgpt
