// nlohmann/json behind checks that turn a bad file into a ModelError with a readable message.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <type_traits>

#include "microgpt_cuda/core/errors.hpp"

namespace microgpt::detail {

using Json = nlohmann::json;

inline constexpr int max_json_depth = 64;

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

/// Refuses deep nesting before the parser allocates a node for each bracket.
inline void check_json_depth(std::string_view text, const std::string& what) {
  int depth = 0;
  outside_strings(text, [&](std::size_t at) {
    if (text[at] == ']' || text[at] == '}') --depth;
    if ((text[at] == '[' || text[at] == '{') && ++depth > max_json_depth) {
      throw ModelError(message(what, " is nested more than ", max_json_depth, " levels deep"));
    }
  });
}

/// Python writes NaN and Infinity bare, which JSON does not allow. This puts `replacement` for each.
inline std::string without_python_constants(std::string_view text, std::string_view replacement = "null") {
  std::string result;
  result.reserve(text.size());
  std::size_t copied = 0;
  outside_strings(text, [&](std::size_t at) {
    if (at < copied || (text[at] != 'N' && text[at] != 'I' && text[at] != '-')) return;
    for (const std::string_view constant : {"NaN", "Infinity", "-Infinity"}) {
      if (text.compare(at, constant.size(), constant) != 0) continue;
      result.append(text.substr(copied, at - copied)).append(replacement);
      copied = at + constant.size();
    }
  });
  return result.append(text.substr(copied));
}

/// `what` names the text in an error, such as "the header".
inline Json parse_json(std::string_view text, const std::string& what) {
  check_json_depth(text, what);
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

/// `value` as a `T`, with none of nlohmann's silent conversions, such as 1.5 or 2^40 to an int.
template <class T>
T as(const Json& value, const std::string& what) {
  const auto require = [&](bool holds, const std::string& expected) {
    if (!holds) throw ModelError(what + " must be " + expected);
  };
  if constexpr (std::is_same_v<T, bool>) {
    require(value.is_boolean(), "true or false");
  } else if constexpr (std::is_integral_v<T>) {
    constexpr auto highest = static_cast<std::uint64_t>(std::numeric_limits<T>::max());
    require(value.is_number_unsigned() && value.get<std::uint64_t>() <= highest,
            message("a whole number from 0 to ", highest));
  } else if constexpr (std::is_floating_point_v<T>) {
    require(value.is_number(), "a number");
  } else {
    require(value.is_string(), "a string");
  }
  return value.get<T>();
}

inline const Json& as_list(const Json& value, std::string_view what) {
  if (!value.is_array()) throw ModelError(message(what, " must be a list"));
  return value;
}

inline const Json& as_object(const Json& value, std::string_view what) {
  if (!value.is_object()) throw ModelError(message(what, " must be a JSON object"));
  return value;
}

/// The entry `key` of `object`, which `what` names.
inline const Json& entry(const Json& object, std::string_view key, std::string_view what) {
  const auto found = as_object(object, what).find(std::string(key));
  if (found == object.end()) throw ModelError(message(what, " has no ", quote(key)));
  return *found;
}

}  // namespace microgpt::detail
