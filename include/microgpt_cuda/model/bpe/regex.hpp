// Reads the regular expressions that tokenizers split by, in Oniguruma's syntax. docs/tokenizers.md lists
// what is read.
#pragma once

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/bpe/pattern.hpp"
#include "microgpt_cuda/model/bpe/unicode.hpp"
#include "microgpt_cuda/model/strings.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail {

class RegexReader {
 public:
  /// Throws a ModelError that names what it cannot read. `source` is UTF-8.
  static Pattern read(std::string_view source) {
    if (source.size() > most_bytes)
      throw ModelError(message("a pattern of more than ", most_bytes, " bytes is not supported; give ids"));
    RegexReader reader(source);
    Term whole = reader.options(Term::Kind::group);
    if (!reader.rest_.empty()) reader.refuse("a ) with no (");
    if (can_be_empty(whole)) reader.refuse("a match that can be empty");
    return Pattern(std::move(whole));
  }

 private:
  using Rule = unicode::Set::Rule;

  // These bound the recursion of reading and of matching.
  static constexpr std::size_t most_bytes = 2048;
  static constexpr int most_terms = 256;

  explicit RegexReader(std::string_view source) : source_(source), rest_(source) {}

  static bool can_be_empty(const Term& term) {
    if (term.kind == Term::Kind::run) return term.least == 0;
    const auto all_can = [](const auto& terms) {
      return std::all_of(terms.begin(), terms.end(), can_be_empty);
    };
    return term.kind != Term::Kind::group || std::any_of(term.options.begin(), term.options.end(), all_can);
  }

  [[noreturn]] void refuse(const std::string& what) const {
    throw ModelError(
        message("the pattern ", quote(source_), " has ", what, ", which is not supported; give ids"));
  }

  bool take(std::string_view start) {
    if (!starts_with(rest_, start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  bool is_next(std::string_view any_of) const {
    return !rest_.empty() && any_of.find(rest_[0]) != std::string_view::npos;
  }

  char32_t character() {
    if (rest_.empty()) refuse("an early end");
    const Utf8Character next = character_at(rest_, 0);
    rest_.remove_prefix(next.size);
    return next.point;
  }

  std::optional<unsigned> number(int base, std::size_t most_digits) {
    unsigned value = 0;
    const std::string_view digits = rest_.substr(0, most_digits);
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    rest_.remove_prefix(end - digits.data());
    return error == std::errc{} ? std::optional(value) : std::nullopt;
  }

  /// a|b, up to a closing bracket or the end.
  Term options(Term::Kind kind) {
    Term group{kind};
    do {
      std::vector<Term>& option = group.options.emplace_back();
      while (!rest_.empty() && !is_next("|)")) option.push_back(repeated(term()));
    } while (take("|"));
    return group;
  }

  Term term() {
    if (++terms_ > most_terms) refuse(message("more than ", most_terms, " parts"));
    if (take("(")) return group();
    if (take("^")) return {Term::Kind::line_start};
    if (take("$")) return {Term::Kind::line_end};
    if (is_next("?*+{")) refuse(quote(rest_.substr(0, 1)) + " after a repeat or after nothing");
    // Oniguruma would also take a sharp s or a ligature for these.
    for (const char* pair : {"ss", "st", "ff", "fi", "fl"}) {
      if (ignores_case_ && starts_with(rest_, pair)) refuse(quote(pair) + " in either case");
    }
    Rule rule;
    if (take(".")) {
      rule = {0, 0, 0, {{'\n', '\n'}}, true};
    } else if (starts_with(rest_, "\\w") || starts_with(rest_, "\\W")) {
      // Outside brackets, Oniguruma counts Latin-1's superscripts and fractions too.
      rule = {unicode::pattern_word, 0, 0, {{0xB2, 0xB3}, {0xB9, 0xB9}, {0xBC, 0xBE}}, rest_[1] == 'W'};
      rest_.remove_prefix(2);
    } else if (take("[")) {
      rule.negated = take("^");
      add_bracketed(rule);
    } else if (!add_named(rule)) {
      const char32_t point = literal();
      add_range(rule, point, point);
    }
    return {Term::Kind::run, unicode::Set(std::move(rule))};
  }

  /// After the opening bracket.
  Term group() {
    const bool ignored_case = ignores_case_;
    Term::Kind kind = Term::Kind::group;
    if (take("?=")) {
      kind = Term::Kind::ahead;
    } else if (take("?!")) {
      kind = Term::Kind::not_ahead;
    } else if (take("?i:")) {
      ignores_case_ = true;
    } else if (!take("?:") && is_next("?")) {
      refuse("another group than (?:, (?i:, (?= and (?!");
    }
    Term group = options(kind);
    if (!take(")")) refuse("a ( with no )");
    ignores_case_ = ignored_case;
    return group;
  }

  /// `term` with the ?, *, + or {m,n} that follows it.
  Term repeated(Term term) {
    if (!is_next("?*+{")) return term;
    if (term.kind == Term::Kind::group && take("?")) {
      term.options.emplace_back();
    } else if (term.kind != Term::Kind::run) {
      refuse("a repeated group");
    } else if (take("{")) {
      const std::optional<unsigned> least = number(10, 5);
      const std::optional<unsigned> most = take(",") ? number(10, 5) : least;
      term.least = least.value_or(0);
      term.most = most ? *most : Term::endless;
      if (!take("}") || (!least && !most) || term.most < term.least) refuse("a { that is no count");
    } else {
      const char32_t sign = character();
      term.least = sign == '+' ? 1 : 0;
      term.most = sign == '?' ? 1 : Term::endless;
      term.possessive = take("+");
    }
    return term;
  }

  /// What stands between square brackets, after the opening one. Inner brackets only add to it.
  void add_bracketed(Rule& rule) {
    if (is_next("]")) refuse("an empty []");
    for (int depth = 1; depth > 0;) {
      if (take("&&") || take("[^") || take("[:") || take("[]")) refuse("an operation on sets");
      if (is_next("[]")) {
        depth += character() == '[' ? 1 : -1;
      } else if (!add_named(rule)) {
        const char32_t first = literal();
        const bool is_range = !starts_with(rest_, "-]") && take("-");
        if (is_range && is_next("[")) refuse("a range that ends in a set");
        add_range(rule, first, is_range ? literal() : first);
      }
    }
  }

  /// Adds a set such as \s or \p{L}, if one is next.
  bool add_named(Rule& rule) {
    if (rest_.size() < 2 || rest_[0] != '\\' ||
        std::string_view("sSwWdDpP").find(rest_[1]) == std::string_view::npos)
      return false;
    take("\\");
    const char32_t sign = character();
    const bool negated = sign < 'a';
    const char32_t kind = negated ? sign - 'A' + 'a' : sign;
    if (kind == 's' || kind == 'w') {
      (negated ? rule.outside_classes : rule.in_classes) |=
          kind == 's' ? unicode::space : unicode::pattern_word;
    } else {
      const unsigned categories = kind == 'd' ? unicode::categories_named("Nd") : property();
      rule.in_categories |= negated ? ~categories : categories;
    }
    return true;
  }

  /// The categories that {L} names, after \p.
  unsigned property() {
    if (!take("{")) refuse("a \\p with no {");
    const std::string_view name = rest_.substr(0, rest_.find('}'));
    const unsigned categories = unicode::categories_named(name);
    rest_.remove_prefix(name.size());
    if (categories == 0 || !take("}")) refuse("the property " + quote(name));
    if (ignores_case_) refuse("a property in either case");
    return categories;
  }

  /// A character, which may be escaped.
  char32_t literal() {
    if (!take("\\")) return character();
    constexpr std::pair<const char*, char> escapes[] = {
        {"n", '\n'}, {"r", '\r'}, {"t", '\t'}, {"f", '\f'}, {"v", '\v'}};
    for (const auto& [sign, point] : escapes) {
      if (take(sign)) return point;
    }
    const std::string_view escape = rest_.substr(0, 1);
    const std::size_t before = rest_.size();
    if (take("x{")) {
      if (const auto point = number(16, 8); point && take("}")) return *point;
    } else if (take("x")) {
      if (const auto point = number(16, 2); point && *point < 0x80) return *point;  // any other is a byte
    } else if (take("u")) {
      if (const auto point = number(16, 4); point && before - rest_.size() == 5) return *point;
    } else if (const char32_t point = character();
               point >= 0x80 || std::isalnum(static_cast<int>(point)) == 0) {
      return point;
    }
    refuse("the escape \\" + std::string(escape));
  }

  void add_range(Rule& rule, char32_t first, char32_t last) const {
    if (last < first) refuse("a range that runs backwards");
    rule.in_ranges.emplace_back(first, last);
    if (!ignores_case_) return;
    if (last >= 0x80) refuse("a character outside ASCII in either case");
    for (char32_t point = first; point <= last; ++point) {
      const char32_t lower = point | 0x20;
      if (lower < 'a' || lower > 'z') continue;
      rule.in_ranges.emplace_back(point ^ 0x20, point ^ 0x20);
      if (lower == 's') rule.in_ranges.emplace_back(U'\u017F', U'\u017F');  // the long s
      if (lower == 'k') rule.in_ranges.emplace_back(U'\u212A', U'\u212A');  // the Kelvin sign
    }
  }

  std::string_view source_;
  std::string_view rest_;
  bool ignores_case_ = false;
  int terms_ = 0;
};

}  // namespace microgpt::detail
