// What Python's strings can do, for the methods and the filters alike.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "microgpt_cuda/model/bpe/unicode.hpp"
#include "microgpt_cuda/model/jinja/value.hpp"

namespace microgpt::detail::jinja {

/// Whether `point` is in the general category of that `name`, such as Ll or L.
inline bool in_category(char32_t point, std::string_view name) {
  return unicode::is_in_categories(point, unicode::categories_named(name));
}

enum class Sides { left, right, both };

/// Without any of `characters` at its `sides`; or if that is none, without white space.
inline Text strip(const Text& text, const Value& characters, Sides sides) {
  std::u32string points = characters.is(Kind::none) ? U"" : decode_utf8(characters.text().bytes());
  std::sort(points.begin(), points.end());
  const auto goes = [&](char32_t point) {
    return characters.is(Kind::none) ? is_space(point)
                                     : std::binary_search(points.begin(), points.end(), point);
  };
  const std::size_t start = sides == Sides::right ? 0 : skip_while(text.bytes(), 0, goes);
  const std::size_t end = sides == Sides::left ? text.size() : skip_back_while(text.bytes(), goes);
  return text.part(start, std::max(start, end));
}

inline List split_at_spaces(const Text& text, std::int64_t cuts) {
  List parts;
  for (std::size_t at = skip_while(text.bytes(), 0, is_space); at < text.size(); --cuts) {
    const std::size_t end =
        cuts == 0 ? text.size()
                  : skip_while(text.bytes(), at, [](char32_t point) { return !is_space(point); });
    push(parts, string(text.part(at, end)));
    at = skip_while(text.bytes(), end, is_space);
  }
  return parts;
}

/// At the first `cuts` of the separators, or at all if that is negative.
inline List split(const Text& text, const Value& separator, std::int64_t cuts) {
  cuts = std::max<std::int64_t>(cuts, -1);
  if (separator.is(Kind::none)) return split_at_spaces(text, cuts);
  const std::string_view wanted = separator.text().bytes();
  if (wanted.empty()) refuse("splitting or replacing at an empty string");
  List parts;
  for (std::size_t at = 0;; --cuts) {
    const std::size_t end = cuts == 0 ? std::string::npos : text.find(wanted, at);
    push(parts, string(text.part(at, end)));
    if (end == std::string::npos) return parts;
    at = end + wanted.size();
  }
}

inline Text join(const List& strings, const Text& separator) {
  Text result;
  for (std::size_t i = 0; i < strings.size(); ++i) {
    if (i > 0) result.append(separator);
    result.append(strings[i].text());
  }
  return result;
}

inline Text replace(const Text& text, const Value& old, const Text& replacement, std::int64_t count) {
  if (!old.is(Kind::string)) old.reject("a string");
  return join(split(text, old, count), replacement);
}

/// Each character in upper case where `is_upper(character)`, which sees them in order, and else in lower.
template <class IsUpper>
Text with_case(const Text& text, IsUpper is_upper) {
  return text.respelled([&](char32_t point, std::string& out) {
    if (!is_upper(point)) {
      if (point == U'\u03A3') refuse("the lower case of a sigma");  // it depends on what is around it
      unicode::append_lowercase(out, point);
      return true;
    }
    if (point >= 0x80 && (in_category(point, "Ll") || in_category(point, "Lt")))
      refuse("the upper case of a letter outside ASCII");
    append_utf8(out, point >= 'a' && point <= 'z' ? point - 'a' + 'A' : point);
    return true;
  });
}

inline Text lower(const Text& text) {
  return with_case(text, [](char32_t /*point*/) { return false; });
}

inline Text upper(const Text& text) {
  return with_case(text, [](char32_t /*point*/) { return true; });
}

/// In lower case, but for the first character and each that follows one for which `ends_word` is true.
inline Text with_capitals(const Text& text, bool (*ends_word)(char32_t)) {
  bool starts_word = true;
  return with_case(text, [&](char32_t point) { return std::exchange(starts_word, ends_word(point)); });
}

inline Text capitalize(const Text& text) {
  return with_capitals(text, [](char32_t /*point*/) { return false; });
}

inline Text escape_html(const Text& text) {
  return text.respelled([](char32_t point, std::string& out) {
    constexpr const char* entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    const std::size_t place = std::u32string_view(U"&<>'\"").find(point);
    if (place != std::string::npos) out = entities[place];
    return !out.empty();
  });
}

/// `text`, as markup if the string that it was made `from` is.
inline Value string_like(const Value& from, Text text) {
  Value result = string(std::move(text));
  result.is_markup = from.is_markup;
  return result;
}

}  // namespace microgpt::detail::jinja
