// The classes of characters that tokenizers split by.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <string_view>

#include "microgpt_cuda/model/bpe/unicode_table.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail::unicode {

enum Class : unsigned {
  letter = 1,  ///< \p{L}
  number = 2,  ///< \p{N}
  space = 4,   ///< \s
  digit = 8,   ///< what the Digits pre-tokenizer takes for a number, which can be of a newer Unicode
  word = 16,   ///< what may not touch a `single_word` token
};

inline constexpr std::array<std::uint8_t, 128> ascii_classes = [] {
  std::array<std::uint8_t, 128> classes{};
  for (std::size_t point = 0, run = 0; point < classes.size(); ++point) {
    if (runs[run + 1] >> 8 == point) ++run;
    classes[point] = runs[run] & 0xFF;
  }
  return classes;
}();

/// Whether `point` is in any of `classes`.
inline bool is(char32_t point, unsigned classes) {
  if (point < ascii_classes.size()) return (ascii_classes[point] & classes) != 0;
  return (*(std::upper_bound(std::begin(runs), std::end(runs), point << 8 | 0xFF) - 1) & classes) != 0;
}

/// Some of the characters: those in any of `classes`, or those in none.
struct Set {
  unsigned classes;
  bool inside = true;
};

/// Where the run of at most `most` characters of `set` that starts at `text[at]` ends. `text` is UTF-8.
inline std::size_t skip(std::string_view text, std::size_t at, Set set,
                        std::size_t most = std::numeric_limits<std::size_t>::max()) {
  for (; at < text.size() && most > 0; --most) {
    const Utf8Character character = character_at(text, at);
    if (is(character.point, set.classes) != set.inside) break;
    at += character.size;
  }
  return at;
}

}  // namespace microgpt::detail::unicode
