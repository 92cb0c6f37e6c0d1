#pragma once

#include <cstddef>
#include <cstdio>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/encoder.hpp"
#include "microgpt_cuda/model/hangul.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail {

/// microGPT's encoder: one code point a token. A Korean syllable that has no token is spelled in jamo.
class CharacterEncoder : public Encoder {
 public:
  explicit CharacterEncoder(const std::vector<std::string>& tokens) {
    for (int id = 0; id < static_cast<int>(tokens.size()); ++id) {
      const std::u32string points = decode_utf8(tokens[id]);
      if (points.size() > 1) {
        throw ModelError(
            message("token ", id, " is ", quote(tokens[id]), ", but a token must be one character"));
      }
      if (!points.empty() && !ids_.emplace(points[0], id).second) {
        throw ModelError("the vocabulary holds " + quote(tokens[id]) + " twice");
      }
      has_jamo_ = has_jamo_ || (!points.empty() && hangul::is_vowel(points[0]));
    }
  }

  bool has_jamo() const { return has_jamo_; }

  std::vector<int> encode(std::string_view text, const PlainParts& /*plain*/) const override {
    std::vector<int> ids;
    std::size_t position = 0;
    for (const char32_t point : hangul::compose(decode_utf8(text))) {
      ++position;
      const bool whole = ids_.count(point) != 0;
      for (const char32_t part : whole ? std::u32string{point} : hangul::decompose(point)) {
        const auto found = ids_.find(part);
        if (found == ids_.end()) throw unknown_character(point, position);
        ids.push_back(found->second);
      }
    }
    return ids;
  }

 private:
  static ArgumentError unknown_character(char32_t point, std::size_t position) {
    std::string character;
    append_utf8(character, point);
    char code[sizeof "U+FFFFFFFF"];
    std::snprintf(code, sizeof code, "U+%04X", static_cast<unsigned>(point));
    return ArgumentError{message("character ", position, ", ", quote(character), " (", code,
                                 "), is not in the model's vocabulary")};
  }

  std::unordered_map<char32_t, int> ids_;
  bool has_jamo_ = false;
};

}  // namespace microgpt::detail
