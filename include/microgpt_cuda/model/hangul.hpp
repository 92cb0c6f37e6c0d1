// Korean syllables and their jamo: a leading consonant, a vowel, and perhaps a trailing consonant.
// Unicode lays the syllables out so that the mapping is arithmetic (the standard's section 3.12).
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail::hangul {

inline constexpr std::size_t bytes = 3;  // of any syllable or jamo in UTF-8

inline constexpr char32_t first_syllable = 0xAC00;
inline constexpr char32_t first_lead = 0x1100;
inline constexpr char32_t first_vowel = 0x1161;
inline constexpr char32_t no_tail = 0x11A7;  // one before the first tail
inline constexpr char32_t leads = 19;
inline constexpr char32_t vowels = 21;
inline constexpr char32_t tails = 28;

// The subtractions wrap round, so each is a test of both ends.
constexpr bool is_lead(char32_t point) { return point - first_lead < leads; }
constexpr bool is_vowel(char32_t point) { return point - first_vowel < vowels; }
constexpr bool is_tail(char32_t point) { return point - no_tail - 1 < tails - 1; }
constexpr bool is_syllable(char32_t point) { return point - first_syllable < leads * vowels * tails; }
constexpr bool lacks_tail(char32_t point) {
  return is_syllable(point) && (point - first_syllable) % tails == 0;
}

/// The syllable that `first` and `second` make together, or 0.
constexpr char32_t join(char32_t first, char32_t second) {
  if (is_lead(first) && is_vowel(second)) {
    return first_syllable + ((first - first_lead) * vowels + (second - first_vowel)) * tails;
  }
  return lacks_tail(first) && is_tail(second) ? first + (second - no_tail) : 0;
}

inline std::u32string compose(const std::u32string& text) {
  std::u32string result;
  for (const char32_t point : text) {
    const char32_t syllable = result.empty() ? 0 : join(result.back(), point);
    if (syllable != 0) result.pop_back();
    result += syllable != 0 ? syllable : point;
  }
  return result;
}

/// A syllable's jamo, or any other `point` itself.
inline std::u32string decompose(char32_t point) {
  if (!is_syllable(point)) return {point};
  const char32_t index = point - first_syllable;
  std::u32string jamo{first_lead + index / tails / vowels, first_vowel + index / tails % vowels};
  if (index % tails != 0) jamo += no_tail + index % tails;
  return jamo;
}

/// The last character of UTF-8 `text` if it is as long as a syllable, or else 0.
inline char32_t last_of(std::string_view text) {
  const bool fits = text.size() >= bytes && (text[text.size() - bytes] & 0xF0) == 0xE0;
  return fits ? decode_utf8(text.substr(text.size() - bytes))[0] : 0;
}

/// Whether a jamo could still join the last character of `text`.
inline bool ends_open(std::string_view text) { return is_lead(last_of(text)) || lacks_tail(last_of(text)); }

/// Joins `character` to the last of `text` if they make a syllable, and says whether they did.
inline bool join_to_end(std::string& text, std::string_view character) {
  const char32_t syllable = join(last_of(text), last_of(character));
  if (syllable == 0) return false;
  text.resize(text.size() - bytes);
  append_utf8(text, syllable);
  return true;
}

}  // namespace microgpt::detail::hangul
