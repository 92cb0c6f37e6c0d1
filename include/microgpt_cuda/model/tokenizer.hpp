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
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt {

/// Maps text to ids and back, one Unicode code point a token.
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
    }
  }

  int size() const { return static_cast<int>(tokens_.size()); }
  const std::vector<std::string>& tokens() const { return tokens_; }

  /// The ids of `text`, with no special token. Throws an ArgumentError for a character that has none.
  std::vector<int> encode(std::string_view text) const {
    std::vector<int> ids;
    for (const char32_t point : detail::decode_utf8(text)) {
      const auto found = ids_.find(point);
      if (found == ids_.end()) throw unknown_character(point, ids.size() + 1);
      ids.push_back(found->second);
    }
    return ids;
  }

  /// The text of `ids`. One that is special or unknown adds nothing.
  std::string decode(const std::vector<int>& ids) const {
    std::string text;
    for (const int id : ids) {
      if (id >= 0 && id < size()) text += tokens_[id];
    }
    return text;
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
};

}  // namespace microgpt
