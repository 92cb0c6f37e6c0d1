#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "microgpt_cuda/core/errors.hpp"

namespace microgpt::detail {

/// What some bytes start with.
struct Utf8Character {
  enum Form { whole, unfinished, invalid };

  char32_t point;    ///< if it is whole
  std::size_t size;  ///< in bytes, at least 1. If it is invalid, those that could have begun a character
  Form form;
};

/// The character at `text[at]`, which must exist.
inline Utf8Character character_at(std::string_view text, std::size_t at) {
  const auto lead = static_cast<unsigned char>(text[at]);
  if (lead < 0x80) return {lead, 1, Utf8Character::whole};
  if (lead < 0xC2 || lead > 0xF4) return {0, 1, Utf8Character::invalid};
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and all past U+10FFFF.
  int lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t point = lead & (0x7F >> size);
  for (std::size_t i = 1; i < size; ++i, lowest = 0x80, highest = 0xBF) {
    if (at + i == text.size()) return {0, i, Utf8Character::unfinished};
    const auto next = static_cast<unsigned char>(text[at + i]);
    if (next < lowest || next > highest) return {0, i, Utf8Character::invalid};
    point = point << 6 | (next & 0x3F);
  }
  return {point, size, Utf8Character::whole};
}

/// The character that ends just before `text[end]`. `text` must be UTF-8, and `end` above 0.
inline Utf8Character character_before(std::string_view text, std::size_t end) {
  std::size_t at = end - 1;
  while ((text[at] & 0xC0) == 0x80) --at;
  return character_at(text, at);
}

/// Where the characters from `text[at]` on for which `holds` is true end.
template <class Holds>
std::size_t skip_while(std::string_view text, std::size_t at, Holds holds) {
  while (at < text.size() && holds(character_at(text, at).point)) at += character_at(text, at).size;
  return at;
}

/// Where the last characters of `text` for which `holds` is true start.
template <class Holds>
std::size_t skip_back_while(std::string_view text, Holds holds) {
  std::size_t end = text.size();
  while (end > 0 && holds(character_before(text, end).point)) end -= character_before(text, end).size;
  return end;
}

/// `text` must be UTF-8.
inline bool is_one_character(std::string_view text) {
  return !text.empty() && character_at(text, 0).size == text.size();
}

/// How many of the first bytes of `text` are UTF-8.
inline std::size_t utf8_length(std::string_view text) {
  std::size_t at = 0;
  while (at < text.size()) {
    const Utf8Character character = character_at(text, at);
    if (character.form != Utf8Character::whole) break;
    at += character.size;
  }
  return at;
}

/// Throws an ArgumentError that gives the byte where `text` stops being UTF-8, if it does.
inline void require_utf8(std::string_view text) {
  if (const std::size_t length = utf8_length(text); length < text.size())
    throw ArgumentError(message("the text is not valid UTF-8 at byte ", length + 1, "; convert it to UTF-8"));
}

/// The code points of `text`. Throws as `require_utf8` does.
inline std::u32string decode_utf8(std::string_view text) {
  require_utf8(text);
  std::u32string result;
  for (std::size_t at = 0; at < text.size();) {
    const Utf8Character character = character_at(text, at);
    result += character.point;
    at += character.size;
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
