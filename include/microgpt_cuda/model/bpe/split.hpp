// The rules that cut text into the pieces that BPE merges within. Each does what a regular expression in
// tokenizer.json does, in linear time and with no recursion.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "microgpt_cuda/model/bpe/unicode.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail::split {

/// The size of the first piece of `text`, which is UTF-8 and not empty.
using Rule = std::size_t (*)(std::string_view text);

/// What SentencePiece writes for a space.
inline constexpr std::string_view space_mark = "\xE2\x96\x81";  // U+2581

inline constexpr unicode::Set letters{unicode::letter};
inline constexpr unicode::Set numbers{unicode::number};
inline constexpr unicode::Set spaces{unicode::space};
inline constexpr unicode::Set symbols{unicode::letter | unicode::number | unicode::space, false};

/// The size of the 's, 't, 're, 've, 'm, 'll or 'd that `text` starts with, or 0.
inline std::size_t contraction(std::string_view text, bool either_case) {
  if (text[0] != '\'') return 0;
  if (either_case && text.substr(1, 2) == "\xC5\xBF") return 3;  // the long s, U+017F, folds to s
  const auto same = [&](char lower, char given) {
    return given == lower || (either_case && given == lower - 'a' + 'A');
  };
  for (const std::string_view ending : {"s", "t", "re", "ve", "m", "ll", "d"}) {
    const std::string_view given = text.substr(1, ending.size());
    if (std::equal(ending.begin(), ending.end(), given.begin(), given.end(), same)) return 1 + ending.size();
  }
  return 0;
}

/// `\s+(?!\S)|\s+`, given where the run of spaces ends: its last one is left for what follows.
inline std::size_t spaces_but_last(std::string_view text, std::size_t end) {
  const std::size_t last = end - character_before(text, end).size;
  return end == text.size() || last == 0 ? end : last;
}

inline std::size_t gpt2(std::string_view text) {
  if (const std::size_t size = contraction(text, false); size > 0) return size;
  const std::size_t start = text[0] == ' ' ? 1 : 0;
  for (const unicode::Set set : {letters, numbers, symbols}) {
    if (const std::size_t end = skip(text, start, set); end > start) return end;
  }
  return spaces_but_last(text, skip(text, 0, spaces));
}

/// Llama 3's rule, which takes three numbers at a time, and Qwen2's, which takes one.
template <std::size_t MostNumbers>
std::size_t tiktoken(std::string_view text) {
  constexpr std::string_view line_ends = "\r\n";
  if (const std::size_t size = contraction(text, true); size > 0) return size;
  if (const std::size_t end = skip(text, 0, numbers, MostNumbers); end > 0) return end;

  const bool ends_line = line_ends.find(text[0]) != std::string_view::npos;
  const std::size_t word = ends_line ? 0 : skip(text, 0, unicode::Set{unicode::letter, false}, 1);
  if (const std::size_t end = skip(text, word, letters); end > word) return end;

  const std::size_t start = text[0] == ' ' ? 1 : 0;
  if (const std::size_t end = skip(text, start, symbols); end > start) {
    return std::min(text.find_first_not_of(line_ends, end), text.size());
  }

  const std::size_t end = skip(text, 0, spaces);
  const std::size_t last_line_end = text.substr(0, end).find_last_of(line_ends);
  return last_line_end != std::string_view::npos ? last_line_end + 1 : spaces_but_last(text, end);
}

/// Cuts out each digit, or each run of them.
template <bool OneByOne>
std::size_t digits(std::string_view text) {
  const std::size_t end = skip(text, 0, unicode::Set{unicode::digit}, OneByOne ? 1 : text.size());
  return end > 0 ? end : skip(text, 0, unicode::Set{unicode::digit, false});
}

inline std::size_t before_space_marks(std::string_view text) {
  return std::min(text.find(space_mark, 1), text.size());
}

inline std::size_t nowhere(std::string_view text) { return text.size(); }

/// Calls `visit(piece)` for each piece of `text`.
template <class Visit>
void each_piece(std::string_view text, Rule rule, Visit visit) {
  while (!text.empty()) {
    const std::size_t size = rule(text);
    visit(text.substr(0, size));
    text.remove_prefix(size);
  }
}

}  // namespace microgpt::detail::split
