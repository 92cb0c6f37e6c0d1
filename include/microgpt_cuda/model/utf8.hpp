#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "microgpt_cuda/core/errors.hpp"

namespace microgpt::detail {

/// The code points of `text`. Throws an ArgumentError that gives the byte where it stops being UTF-8.
inline std::u32string decode_utf8(std::string_view text) {
  constexpr char32_t lowest_of_length[] = {0, 0, 0x80, 0x800, 0x10000};
  std::u32string result;
  for (std::size_t at = 0; at < text.size();) {
    const auto lead = static_cast<unsigned char>(text[at]);
    const std::size_t length = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    bool valid = (lead & 0xC0) != 0x80 && lead < 0xF8 && at + length <= text.size();
    char32_t point = length == 1 ? lead : lead & (0x7F >> length);
    for (std::size_t i = 1; valid && i < length; ++i) {
      const auto next = static_cast<unsigned char>(text[at + i]);
      valid = (next & 0xC0) == 0x80;
      point = point << 6 | (next & 0x3F);
    }
    const bool surrogate = point >= 0xD800 && point <= 0xDFFF;
    if (!valid || point < lowest_of_length[length] || point > 0x10FFFF || surrogate) {
      throw ArgumentError(message("the text is not valid UTF-8 at byte ", at + 1, "; convert it to UTF-8"));
    }
    result += point;
    at += length;
  }
  return result;
}

inline void append_utf8(std::string& text, char32_t point) {
  constexpr char32_t lead_of_length[] = {0, 0, 0xC0, 0xE0, 0xF0};
  const int length = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
  text += static_cast<char>(lead_of_length[length] | point >> 6 * (length - 1));
  for (int i = length - 2; i >= 0; --i) text += static_cast<char>(0x80 | (point >> 6 * i & 0x3F));
}

}  // namespace microgpt::detail
