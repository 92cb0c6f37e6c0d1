// What the tokenizers library knows of each character.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/bpe/category_table.hpp"
#include "microgpt_cuda/model/bpe/class_table.hpp"
#include "microgpt_cuda/model/bpe/lowercase_table.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail::unicode {

/// A character can be in several. The library's parts have Unicode versions of their own, so some classes
/// differ only in recent characters.
enum Class : unsigned {
  space = 1 << 0,         ///< \s
  pattern_word = 1 << 1,  ///< [\w]
  word = 1 << 2,          ///< of the Whitespace pre-tokenizer, and what may not touch a `single_word` token
  digit = 1 << 3,         ///< of the Digits pre-tokenizer
  punctuation = 1 << 4,   ///< of the Punctuation pre-tokenizer
  accent = 1 << 5,        ///< of the StripAccents normalizer
  combining = 1 << 6,     ///< NFC may replace it, move it, or join it to what is before it
  composed = 1 << 7,      ///< NFD takes it apart
  compatible = 1 << 8,    ///< NFKC and NFKD replace it
  base = 1 << 9,          ///< it can change with a `combining` character that follows
};

/// The value that a table of `runs` has for `point`, in the lowest `Bits` of an entry.
template <int Bits, std::size_t Size>
unsigned look_up(const std::uint32_t (&runs)[Size], char32_t point) {
  constexpr std::uint32_t mask = (1U << Bits) - 1;
  return *(std::upper_bound(runs, runs + Size, point << Bits | mask) - 1) & mask;
}

inline unsigned classes_of(char32_t point) { return look_up<10>(class_runs, point); }

/// Whether `point` is in any of `classes`.
inline bool is(char32_t point, unsigned classes) { return (classes_of(point) & classes) != 0; }

/// The general categories, in two letters each. A character is in exactly one.
inline constexpr std::string_view category_names =
    "CnCcCfCoLuLlLtLmLoMnMcMeNdNlNoPcPdPsPePiPfPoSmScSkSoZsZlZp";

/// A bit for each category that `name` stands for, as in \p{L} or \p{Lu}. None if it is no such name.
inline unsigned categories_named(std::string_view name) {
  unsigned bits = 0;
  for (std::size_t at = 0; at < category_names.size(); at += 2) {
    if (name == category_names.substr(at, 1) || name == category_names.substr(at, 2)) bits |= 1U << at / 2;
  }
  return bits;
}

/// Whether `point` is in any of `categories`, as `categories_named` gives them.
inline bool is_in_categories(char32_t point, unsigned categories) {
  return (categories >> look_up<5>(category_runs, point) & 1) != 0;
}

/// Some of the characters.
class Set {
 public:
  /// Those of which any of these holds, or if it is `negated`, none.
  struct Rule {
    unsigned in_classes = 0;
    unsigned outside_classes = 0;
    unsigned in_categories = 0;
    std::vector<std::pair<char32_t, char32_t>> in_ranges = {};  ///< each from its first to its last
    bool negated = false;
  };

  Set() = default;
  explicit Set(Rule rule) : rule_(std::move(rule)) {
    for (char32_t point = 0; point < ascii_.size(); ++point) ascii_[point] = follows_rule(point);
  }
  explicit Set(Class one) : Set(Rule{one}) {}

  bool has(char32_t point) const { return point < ascii_.size() ? ascii_[point] : follows_rule(point); }

  /// Where the run of at most `most` of them that starts at `text[at]` ends. `text` is UTF-8.
  std::size_t skip(std::string_view text, std::size_t at,
                   std::size_t most = std::numeric_limits<std::size_t>::max()) const {
    for (; at < text.size() && most > 0; --most) {
      const Utf8Character character = character_at(text, at);
      if (!has(character.point)) break;
      at += character.size;
    }
    return at;
  }

 private:
  bool follows_rule(char32_t point) const {
    const auto holds = [&](const auto& range) { return range.first <= point && point <= range.second; };
    const bool any = (rule_.in_categories != 0 && is_in_categories(point, rule_.in_categories)) ||
                     (rule_.in_classes != 0 && is(point, rule_.in_classes)) ||
                     (rule_.outside_classes != 0 && (rule_.outside_classes & ~classes_of(point)) != 0) ||
                     std::any_of(rule_.in_ranges.begin(), rule_.in_ranges.end(), holds);
    return any != rule_.negated;
  }

  Rule rule_;
  std::array<bool, 128> ascii_{};
};

inline bool is_space(char32_t point) { return is(point, space); }

/// Where the white space that starts at `text[at]` ends.
inline std::size_t skip_spaces(std::string_view text, std::size_t at) {
  return skip_while(text, at, is_space);
}

inline std::string_view without_last_spaces(std::string_view text) {
  return text.substr(0, skip_back_while(text, is_space));
}

inline void append_lowercase(std::string& text, char32_t capital) {
  const auto point = static_cast<std::int32_t>(capital);
  const auto* range = std::partition_point(std::begin(lowercase_ranges), std::end(lowercase_ranges) - 1,
                                           [&](const auto& other) { return other[1] < point; });
  const auto& [first, last, step, shift] = *range;
  const bool changes = first <= point && point <= last && (point - first) % step == 0;
  append_utf8(text, changes ? point + shift : point);
  if (capital == U'\u0130') append_utf8(text, U'\u0307');  // the dotted I keeps its dot
}

}  // namespace microgpt::detail::unicode
