// A schema's `pattern`, in a form that XGrammar 0.2.9 gets right.
//
// It has two ways with a pattern. The one for ASCII takes too much: (ab+)? matches b there. The other matches
// the JSON's text, where a quote would end the string. So this takes the other, and spells out each
// character's class without what JSON escapes.
#pragma once

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstddef>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail {

/// It throws an ArgumentError with the end of a sentence.
class PatternRewriter {
 public:
  explicit PatternRewriter(const std::string& pattern) {
    const auto points = decode_utf8(pattern);
    text_.assign(points.begin(), points.end());
  }

  std::string rewrite() {
    // The é matches nothing. It is there so that the pattern is not ASCII.
    out_ << "é{0}(" << std::hex;
    for (int depth = 0; at_ < text_.size();) {
      const char32_t next = text_[at_];
      const bool is_first = depth == 0 && (at_ == 0 || text_[at_ - 1] == '|');
      const bool is_last = depth == 0 && (at_ + 1 == text_.size() || text_[at_ + 1] == '|');
      if ((next == '^' && is_first) || (next == '$' && is_last)) {
        ++at_;  // the whole string matches anyway
      } else if (std::u32string_view(U"()|*+?{^$").find(next) == std::u32string_view::npos) {
        write_class(take_atom());
      } else {
        depth += next == '(' ? 1 : next == ')' ? -1 : 0;
        if (depth < 0) throw ArgumentError("closes a group that is not open");
        copy_operator();
      }
    }
    return out_.str() + ")";
  }

 private:
  using Ranges = std::vector<std::pair<char32_t, char32_t>>;  // from the first to the last

  static Ranges all_but(Ranges ranges) {
    std::sort(ranges.begin(), ranges.end());
    ranges.emplace_back(0x110000, 0x110000);
    Ranges others;
    char32_t next = 0;
    for (const auto& [first, last] : ranges) {
      if (first > next) others.emplace_back(next, first - 1);
      next = std::max<char32_t>(next, last + 1);
    }
    return others;
  }

  char32_t take() {
    if (at_ == text_.size()) throw ArgumentError("ends too early");
    return text_[at_++];
  }

  bool skip(std::u32string_view wanted) {
    const bool found = text_.compare(at_, wanted.size(), wanted) == 0;
    at_ += found ? wanted.size() : 0;
    return found;
  }

  std::string take_ascii(std::size_t count) {
    std::string ascii;
    while (ascii.size() < count) ascii += static_cast<char>(std::min<char32_t>(take(), 0x7f));
    return ascii;
  }

  void copy_operator() {
    if (skip(U"(?:")) {
      out_ << '(';
    } else if (skip(U"(?")) {
      throw ArgumentError("looks around, or has a group with a name or a flag");
    } else {
      out_ << take_ascii(text_[at_] == '{' ? std::min(text_.find('}', at_), text_.size()) + 1 - at_ : 1);
    }
  }

  Ranges take_atom() {
    if (skip(U".")) return all_but({{0x2028, 0x2029}});
    if (!skip(U"[")) return take_character(false);
    const bool is_negated = skip(U"^");
    Ranges ranges;
    while (!skip(U"]")) {
      Ranges more = take_character(is_negated);
      const auto is_one = [](const Ranges& some) {
        return some.size() == 1 && some[0].first == some[0].second;
      };
      if (is_one(more) && text_.compare(at_, 2, U"-]") != 0 && skip(U"-")) {
        const Ranges last = take_character(is_negated);
        if (!is_one(last) || last[0].first < more[0].first)
          throw ArgumentError("has a wrong range in a class");
        more[0].second = last[0].first;
      }
      ranges.insert(ranges.end(), more.begin(), more.end());
    }
    return is_negated ? all_but(ranges) : ranges;
  }

  /// \d, \w or \s, or by its capital `letter` the opposite. Validators differ on what these take beyond
  /// ASCII, so a class leaves out whatever any would refuse. `is_negated` is whether it stands in [^ ].
  static Ranges named_set(char32_t letter, bool is_negated) {
    const bool is_capital = letter < 'a';
    const char32_t kind = is_capital ? letter - 'A' + 'a' : letter;
    Ranges named{{'0', '9'}};
    Ranges doubtful{{0x80, 0x10ffff}};
    if (kind == 'w') named = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    if (kind == 's') {
      named = {{'\t', '\r'}, {' ', ' '}};
      doubtful = {{0x85, 0xa0},     {0x1680, 0x1680}, {0x2000, 0x200a}, {0x2028, 0x202f},
                  {0x205f, 0x205f}, {0x3000, 0x3000}, {0xfeff, 0xfeff}};
    }
    const bool is_forbidden = is_capital != is_negated;
    if (is_forbidden) named.insert(named.end(), doubtful.begin(), doubtful.end());
    return is_capital ? all_but(named) : named;
  }

  Ranges take_character(bool is_negated) {
    const bool is_escaped = skip(U"\\");
    char32_t point = take();
    if (!is_escaped || point > 0x7f || std::isalnum(static_cast<int>(point)) == 0) return {{point, point}};
    if (std::u32string_view(U"dwsDWS").find(point) != std::u32string_view::npos)
      return named_set(point, is_negated);
    const std::size_t control = std::u32string_view(U"tnvfr").find(point);
    point = control != std::u32string_view::npos ? static_cast<char32_t>('\t' + control) : take_code(point);
    return {{point, point}};
  }

  char32_t take_code(char32_t letter) {
    const std::string digits = take_ascii(letter == 'x' ? 2 : letter == 'u' ? 4 : 0);
    unsigned code = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16);
    if (error == std::errc{} && end == digits.data() + digits.size()) return code;
    throw ArgumentError(message("has the escape \\", static_cast<char>(letter), printable(digits)));
  }

  void write_class(const Ranges& ranges) {
    Ranges banned = all_but(ranges);
    banned.insert(banned.end(), {{0, 0x1f}, {'"', '"'}, {'\\', '\\'}, {0xd800, 0xdfff}});
    const Ranges allowed = all_but(banned);
    if (allowed.empty()) throw ArgumentError("needs a quote, a backslash or a control character");
    out_ << '[';
    for (const auto& [first, last] : allowed)
      out_ << "\\u{" << static_cast<unsigned>(first) << "}-\\u{" << static_cast<unsigned>(last) << '}';
    out_ << ']';
  }

  std::u32string text_;
  std::size_t at_ = 0;
  std::ostringstream out_;
};

}  // namespace microgpt::detail
