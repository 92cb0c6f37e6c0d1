// nlohmann/json behind checks that turn a bad file into a ModelError with a readable message.
#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#if !__has_include(<nlohmann/json.hpp>)
#error "io/ needs nlohmann/json 3.10 or later. On Debian or Ubuntu: apt-get install nlohmann-json3-dev"
#endif
#include <nlohmann/json.hpp>

#include "microgpt_cuda/core/errors.hpp"

namespace microgpt::detail {

using Json = nlohmann::json;

inline constexpr int max_json_depth = 64;
/// Each takes 16 to 150 bytes once it is parsed, however short its text is.
inline constexpr std::size_t max_json_values = std::size_t{1} << 24;

/// Calls `visit(at)` for each byte of `text` that is not part of a JSON string.
template <class Visit>
void outside_strings(std::string_view text, Visit visit) {
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      in_string = !in_string;
    } else if (!in_string) {
      visit(at);
    } else if (text[at] == '\\') {
      ++at;
    }
  }
}

/// Refuses deep nesting and too many values, before the parser allocates a node for each.
inline void check_json_size(std::string_view text, const std::string& what) {
  int depth = 0;
  std::size_t values = 0;
  outside_strings(text, [&](std::size_t at) {
    if ((text[at] == ',' || text[at] == '[' || text[at] == '{') && ++values > max_json_values)
      throw ModelError(message(what, " holds more than the limit of ", max_json_values, " values"));
    if (text[at] == ']' || text[at] == '}') --depth;
    if ((text[at] == '[' || text[at] == '{') && ++depth > max_json_depth) {
      throw ModelError(message(what, " is nested more than ", max_json_depth, " levels deep"));
    }
  });
}

/// Python writes NaN and Infinity bare, which JSON does not allow. This puts `replacement` for each.
inline std::string without_python_constants(std::string text, std::string_view replacement) {
  std::string result;
  std::size_t copied = 0;
  outside_strings(text, [&](std::size_t at) {
    if (at < copied || (text[at] != 'N' && text[at] != 'I' && text[at] != '-')) return;
    for (const std::string_view constant : {"NaN", "Infinity", "-Infinity"}) {
      if (text.compare(at, constant.size(), constant) != 0) continue;
      result.append(text, copied, at - copied).append(replacement);
      copied = at + constant.size();
    }
  });
  if (copied == 0) return text;
  result.append(text, copied);
  return result;
}

/// `what` names the text in an error, such as "the header".
inline Json parse_json(std::string_view text, const std::string& what) {
  check_json_size(text, what);
  if (text.empty()) throw ModelError(what + " is empty");
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    if (error.byte >= text.size() && text.back() != '}')
      throw ModelError(what + " ends too early; it is truncated");
    throw ModelError(message(what, " is not valid JSON at byte ", error.byte));
  } catch (const Json::out_of_range&) {
    throw ModelError(what + " holds a number that is too large");
  }
}

[[noreturn]] inline void refuse_value(std::string_view what, std::string_view expected) {
  throw ModelError(message(what, " must be ", expected));
}

/// `value` as a `T`, with none of nlohmann's silent conversions, such as 1.5 or 2^40 to an int.
template <class T>
T as(const Json& value, std::string_view what) {
  if constexpr (std::is_same_v<T, bool>) {
    if (!value.is_boolean()) refuse_value(what, "true or false");
  } else if constexpr (std::is_integral_v<T>) {
    constexpr auto highest = static_cast<std::uint64_t>(std::numeric_limits<T>::max());
    if (!value.is_number_unsigned() || value.get<std::uint64_t>() > highest)
      refuse_value(what, message("a whole number from 0 to ", highest));
  } else if constexpr (std::is_floating_point_v<T>) {
    if (!value.is_number()) refuse_value(what, "a number");
  } else {
    if (!value.is_string()) refuse_value(what, value.is_binary() ? "text in UTF-8" : "a string");
  }
  return value.get<T>();
}

inline const Json::array_t& as_list(const Json& value, std::string_view what) {
  if (!value.is_array()) refuse_value(what, "a list");
  return *value.get_ptr<const Json::array_t*>();
}

inline const Json::object_t& as_object(const Json& value, std::string_view what) {
  if (!value.is_object()) refuse_value(what, "a JSON object");
  return *value.get_ptr<const Json::object_t*>();
}

/// The entry `key` of `object`, which `what` names. With a `const std::string&` key, GCC 13 would warn that
/// the result may refer to a temporary.
inline const Json& entry(const Json& object, std::string_view key, std::string_view what) {
  const Json::object_t& entries = as_object(object, what);
  const auto found = entries.find(key);
  if (found == entries.end()) throw ModelError(message(what, " has no ", quote(key)));
  return found->second;
}

/// The same for one that may be absent, which is then null. So is any entry of what is no object.
inline const Json& field(const Json& object, std::string_view key) {
  static const Json null;
  return object.is_object() && as_object(object, {}).count(key) > 0 ? entry(object, key, {}) : null;
}

/// The id that a key spells, where a map goes from ids to tokens.
inline std::optional<std::size_t> id_in(const std::string& key) {
  std::size_t id = 0;
  const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
  if (error != std::errc{} || end != key.data() + key.size()) return std::nullopt;
  return id;
}

}  // namespace microgpt::detail
