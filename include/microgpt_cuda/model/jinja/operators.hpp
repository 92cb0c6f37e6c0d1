// Python's operators: comparisons, arithmetic and slices.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/model/jinja/printing.hpp"

namespace microgpt::detail::jinja {

inline bool equal(const Value& a, const Value& b) {
  if (a.is_whole() && b.is_whole()) return a.integer == b.integer;
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.kind != b.kind) return false;
  if (a.is(Kind::string)) return a.text().bytes() == b.text().bytes();
  if (a.is(Kind::view)) refuse("comparing the views of dicts");
  if (a.is_indexed())
    return std::equal(a.as<List>().begin(), a.as<List>().end(), b.as<List>().begin(), b.as<List>().end(),
                      equal);
  if (!a.is(Kind::dict)) return a.is(Kind::undefined) || a.object == b.object;
  if (a.weight > b.weight) return equal(b, a);  // only the lighter one is paid for
  const std::vector<Dict::Entry>& entries = a.as<Dict>().entries();
  return entries.size() == b.as<Dict>().entries().size() &&
         std::all_of(entries.begin(), entries.end(), [&](const Dict::Entry& entry) {
           const Value* other = b.as<Dict>().find(entry.first);
           return other != nullptr && equal(entry.second, *other);
         });
}

inline bool less(const Value& a, const Value& b) {
  if (a.is(Kind::string)) return a.text().bytes() < b.text().bytes();  // UTF-8 sorts as its code points do
  if (a.is_indexed()) refuse("the order of lists");
  return a.is_whole() && b.is_whole() ? a.integer < b.integer : a.number() < b.number();
}

inline bool contains(const Value& whole, const Value& part) {
  if (whole.is(Kind::string)) return whole.text().find(part.text().bytes()) != std::string::npos;
  if (whole.is(Kind::dict)) return whole.as<Dict>().find(part) != nullptr;
  const List items = items_of(whole);
  return std::any_of(items.begin(), items.end(), [&](const Value& item) { return equal(item, part); });
}

inline bool compare(std::string_view sign, const Value& a, const Value& b) {
  if (sign == "==" || sign == "!=") return equal(a, b) == (sign == "==");
  if (sign == "in" || sign == "not in") return contains(b, a) == (sign == "in");
  return (sign[0] == '<' ? less(a, b) : less(b, a)) || (sign.size() == 2 && equal(a, b));
}

inline Value repeat(const Value& value, std::int64_t times) {
  const std::size_t count = value.weight == 0 ? 0 : std::clamp<std::int64_t>(times, 0, max_value_bytes + 1);
  require_size(count * value.weight);
  Text text;
  List items;
  for (std::size_t i = 0; i < count; ++i) {
    if (value.is(Kind::string)) {
      text.append(value.text());
    } else {
      items.insert(items.end(), value.as<List>().begin(), value.as<List>().end());
    }
  }
  return value.is(Kind::string) ? string_like(value, std::move(text)) : list(std::move(items), value.kind);
}

/// `a + b` for a string, a list or a tuple. Markup escapes any other string that it is added to.
inline Value concatenate(const Value& a, const Value& b) {
  if (a.kind != b.kind) b.reject(a.type());
  if (!a.is(Kind::string)) {
    List items = a.as<List>();
    items.insert(items.end(), b.as<List>().begin(), b.as<List>().end());
    return list(std::move(items), a.kind);
  }
  Text text = b.is_markup && !a.is_markup ? escape_html(a.text()) : a.text();
  a.is_markup && !b.is_markup ? text.append(escape_html(b.text())) : text.append(b.text());
  return string_like(a.is_markup ? a : b, std::move(text));
}

inline Value whole_arithmetic(std::string_view sign, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  const bool overflows = sign == "+"   ? __builtin_add_overflow(a, b, &result)
                         : sign == "-" ? __builtin_sub_overflow(a, b, &result)
                         : sign == "*" ? __builtin_mul_overflow(a, b, &result)
                                       : a == std::numeric_limits<std::int64_t>::min();
  if (overflows) refuse("an integer beyond 64 bits");
  if (sign != "//" && sign != "%") return integer(result);
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);  // Python rounds down, and C++ towards zero
  return integer(sign == "%" ? a % b + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0));
}

inline Value arithmetic(std::string_view sign, const Value& a, const Value& b) {
  const auto is_sequence = [](const Value& value) {
    return value.kind >= Kind::string && value.kind <= Kind::tuple;
  };
  if (sign == "~") return string(Text(to_string(a).text()).append(to_string(b).text()));
  if (sign == "+" && is_sequence(a)) return concatenate(a, b);
  if (sign == "*" && is_sequence(a)) return repeat(a, b.whole());
  if (sign == "*" && is_sequence(b)) return repeat(b, a.whole());
  if (sign == "%" && a.is(Kind::string)) refuse("formatting a string with '%'");
  if (sign == "**") refuse("the operator '**'");
  const double x = a.number();
  const double y = b.number();
  if ((sign[0] == '/' || sign == "%") && y == 0) fail("there is a division by zero");
  if (sign == "/") return real(x / y);
  if (a.is_whole() && b.is_whole()) return whole_arithmetic(sign, a.integer, b.integer);
  if (sign == "//" || sign == "%") refuse(quote(sign), " for floats");
  return real(sign == "+" ? x + y : sign == "-" ? x - y : x * y);
}

/// The places that `[start:stop:step]` takes of `length`.
inline std::vector<std::size_t> slice_places(std::int64_t length, const Value& start, const Value& stop,
                                             const Value& step) {
  const std::int64_t stride = step.is(Kind::none) ? 1 : std::clamp(step.whole(), -length - 1, length + 1);
  if (stride == 0) fail("a slice has a step of zero");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const std::int64_t highest = lowest + length;
  const auto bound = [&](const Value& given, std::int64_t unset) {
    if (given.is(Kind::none)) return unset;
    return std::clamp(given.whole() + (given.whole() < 0 ? length : 0), lowest, highest);
  };
  const std::int64_t end = bound(stop, stride > 0 ? highest : lowest);
  std::vector<std::size_t> places;
  for (std::int64_t at = bound(start, stride > 0 ? lowest : highest); stride > 0 ? at < end : at > end;
       at += stride)
    places.push_back(at);
  return places;
}

inline Value slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (value.is_indexed()) {
    List items;
    for (const std::size_t at : slice_places(value.as<List>().size(), start, stop, step))
      items.push_back(value.as<List>()[at]);
    return list(std::move(items), value.kind);
  }
  const std::vector<std::size_t> starts = value.text().character_starts();
  Text text;
  for (const std::size_t at : slice_places(starts.size() - 1, start, stop, step))
    text.append(value.text(), starts[at], starts[at + 1]);
  return string_like(value, std::move(text));
}

}  // namespace microgpt::detail::jinja
