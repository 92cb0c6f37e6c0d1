#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"

namespace microgpt::detail {

inline bool starts_with(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

inline bool ends_with(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

/// `text` with `replacement` in place of each `part`, which must not be empty.
inline std::string replace_all(std::string_view text, std::string_view part, std::string_view replacement) {
  std::string result;
  for (std::size_t at = text.find(part); at != std::string_view::npos; at = text.find(part)) {
    result.append(text.substr(0, at)).append(replacement);
    text.remove_prefix(at + part.size());
  }
  return result.append(text);
}

/// Adds `item` to a `list` that has commas between its items, for a message.
inline void add_to_list(std::string& list, std::string_view item) {
  list.append(list.empty() ? "" : ", ").append(item);
}

/// The first few of a file's `names`, for a message.
inline std::string quote_some(const std::vector<std::string>& names) {
  if (names.empty()) return "none";
  const std::size_t shown = std::min<std::size_t>(names.size(), 8);
  std::string text;
  for (std::size_t i = 0; i < shown; ++i) add_to_list(text, quote(names[i]));
  return shown < names.size() ? message(text, " and ", names.size() - shown, " more") : text;
}

}  // namespace microgpt::detail
