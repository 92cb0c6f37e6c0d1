// Values as text: Python's str, repr and json.dumps.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/model/jinja/strings.hpp"

namespace microgpt::detail::jinja {

/// The shortest digits that read back the same, with an exponent where Python writes one.
inline std::string float_text(double number) {
  if (!std::isfinite(number)) refuse("writing a float that is not finite");
  const bool is_plain = number == 0 || (std::abs(number) >= 1e-4 && std::abs(number) < 1e16);
  const auto format = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
  char digits[32];
  const std::string text(digits, std::to_chars(digits, std::end(digits), number, format).ptr);
  return is_plain && text.find('.') == std::string::npos ? text + ".0" : text;
}

/// Such as \x1b or \u00e9.
inline std::string hex_escape(char letter, int digits, char32_t point) {
  char text[16];
  std::snprintf(text, sizeof text, "\\%c%0*x", letter, digits, static_cast<unsigned>(point));
  return text;
}

/// Writes a backslash and the letter for `point`, if it is one of `points`.
inline bool short_escape(char32_t point, std::u32string_view points, std::string_view letters,
                         std::string& out) {
  const std::size_t place = points.find(point);
  if (place != std::string::npos) out = {'\\', letters[place]};
  return place != std::string::npos;
}

inline void write_string_repr(const Text& text, Text& out) {
  const bool takes_double = text.find("'") != std::string::npos && text.find("\"") == std::string::npos;
  const std::string_view mark = takes_double ? "\"" : "'";
  const Text escaped = text.respelled([&](char32_t point, std::string& spelling) {
    if (short_escape(point, takes_double ? U"\\\n\r\t" : U"\\\n\r\t'", "\\nrt'", spelling)) return true;
    if ((point >= ' ' && point < 0x7F) || !(in_category(point, "C") || in_category(point, "Z"))) return false;
    spelling = point < 0x100     ? hex_escape('x', 2, point)
               : point < 0x10000 ? hex_escape('u', 4, point)
                                 : hex_escape('U', 8, point);
    return true;
  });
  out.append(mark, Author::own).append(escaped).append(mark, Author::own);
}

inline void write_repr(const Value& value, Text& out) {
  const auto write = [&](std::string_view bytes) { out.append(bytes, Author::own); };
  const char* separator = "";
  if (value.is(Kind::none)) return write("None");
  if (value.is(Kind::undefined)) return write("Undefined");
  if (value.is(Kind::boolean)) return write(is_true(value) ? "True" : "False");
  if (value.is(Kind::integer)) return write(std::to_string(value.integer));
  if (value.is(Kind::real)) return write(float_text(value.real));
  if (value.is(Kind::string) && !value.is_markup) return write_string_repr(value.text(), out);
  if (value.is(Kind::dict)) {
    write("{");
    for (const auto& [key, item] : value.as<Dict>().entries()) {
      write(std::exchange(separator, ", "));
      write_repr(key, out);
      write(": ");
      write_repr(item, out);
    }
    return write("}");
  }
  if (!value.is(Kind::list) && !value.is(Kind::tuple))
    refuse("writing ", value.is_markup ? "markup in a list" : value.type());
  write(value.is(Kind::list) ? "[" : "(");
  for (const Value& item : value.as<List>()) {
    write(std::exchange(separator, ", "));
    write_repr(item, out);
  }
  write(value.is(Kind::list) ? "]" : value.as<List>().size() == 1 ? ",)" : ")");
}

/// Python's str: what `{{ value }}` writes.
inline Value to_string(const Value& value) {
  if (value.is(Kind::string)) return value;
  Text text;
  if (!value.is(Kind::undefined)) write_repr(value, text);
  return string(std::move(text));
}

/// The settings of json.dumps.
struct JsonWriter {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent = {};
  Text item_separator = {", ", Author::own};
  Text key_separator = {": ", Author::own};

  void write(const Value& value, Text& out, int level = 0) const {
    if (value.is(Kind::string)) return write_string(value.text(), out);
    if (value.is(Kind::dict) || value.is(Kind::list) || value.is(Kind::tuple))
      return write_all(value, out, level);
    if (value.is(Kind::integer) || value.is(Kind::real)) return write_repr(value, out);
    if (!value.is(Kind::none) && !value.is(Kind::boolean)) value.reject("something that JSON can hold");
    out.append(value.is(Kind::none) ? "null" : is_true(value) ? "true" : "false", Author::own);
  }

 private:
  void write_string(const Text& text, Text& out) const {
    const Text escaped = text.respelled([&](char32_t point, std::string& spelling) {
      if (short_escape(point, U"\"\\\n\r\t\b\f", "\"\\nrtbf", spelling)) return true;
      if (point >= ' ' && (point < 0x7F || !ensure_ascii)) return false;
      if (point >= 0x10000) spelling = hex_escape('u', 4, 0xD800 + ((point - 0x10000) >> 10));
      spelling += hex_escape('u', 4, point >= 0x10000 ? 0xDC00 + (point & 0x3FF) : point);
      return true;
    });
    out.append("\"", Author::own).append(escaped).append("\"", Author::own);
  }

  void write_all(const Value& value, Text& out, int level) const {
    const bool is_dict = value.is(Kind::dict);
    List items = items_of(value);
    if (is_dict && sort_keys) {
      std::sort(items.begin(), items.end(),
                [](const Value& a, const Value& b) { return a.text().bytes() < b.text().bytes(); });
    }
    out.append(is_dict ? "{" : "[", Author::own);
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (i > 0) out.append(item_separator);
      start_line(out, level + 1);
      if (is_dict) write_key(items[i], out);
      write(is_dict ? *value.as<Dict>().find(items[i]) : items[i], out, level + 1);
    }
    if (!items.empty()) start_line(out, level);
    out.append(is_dict ? "}" : "]", Author::own);
  }

  void write_key(const Value& key, Text& out) const {
    Text spelled;
    if (!key.is(Kind::string)) write(key, spelled);
    write_string(key.is(Kind::string) ? key.text() : spelled, out);
    out.append(key_separator);
  }

  void start_line(Text& out, int level) const {
    if (!indent) return;
    out.append("\n", Author::own);
    for (int i = 0; i < level; ++i) out.append(*indent);
  }
};

}  // namespace microgpt::detail::jinja
