// The words in the names that people give to tensors, settings and tokens.
#pragma once

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace microgpt::detail {

inline std::string lower_case(std::string text) {
  for (char& character : text)
    character = static_cast<char>(std::tolower(static_cast<unsigned char>(character)));
  return text;
}

/// The runs of letters and the runs of digits in `text`, in lower case.
inline std::vector<std::string> words_and_numbers(const std::string& text) {
  const auto kind_of = [](unsigned char byte) {
    return std::isalpha(byte) != 0 ? 'a' : std::isdigit(byte) != 0 ? '0' : ' ';
  };
  std::vector<std::string> runs;
  char last = ' ';
  for (const char character : lower_case(text)) {
    const char kind = kind_of(character);
    if (kind != ' ' && kind != last) runs.emplace_back();
    if (kind != ' ') runs.back() += character;
    last = kind;
  }
  return runs;
}

/// Whether one of those runs in `text` is among `words`.
inline bool has_word(const std::string& text, std::initializer_list<std::string_view> words) {
  const std::vector<std::string> runs = words_and_numbers(text);
  return std::find_first_of(runs.begin(), runs.end(), words.begin(), words.end()) != runs.end();
}

}  // namespace microgpt::detail
