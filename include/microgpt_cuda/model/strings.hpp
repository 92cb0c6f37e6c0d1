#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace microgpt::detail {

inline bool starts_with(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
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

}  // namespace microgpt::detail
