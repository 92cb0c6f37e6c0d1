// What a tokenizer looks for in a text: a string, or a regular expression.
#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/bpe/unicode.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail {

/// One part of a regular expression. Only a set of characters can repeat, never a group, so matching recurses
/// no deeper than the expression is long, whatever the text.
struct Term {
  enum class Kind { run, group, ahead, not_ahead, line_start, line_end };
  static constexpr std::size_t endless = std::numeric_limits<std::size_t>::max();

  Kind kind = Kind::run;
  unicode::Set set = {};  ///< a run is from `least` to `most` of these, and as many as it can be
  std::size_t least = 1;
  std::size_t most = 1;
  bool possessive = false;                      ///< the run gives none back
  std::vector<std::vector<Term>> options = {};  ///< of a group or a look ahead; the first that fits counts
};

/// Matches by backtracking, as Oniguruma does in the tokenizers library.
class Matcher {
 public:
  static constexpr std::size_t none = std::string_view::npos;

  /// `text` is UTF-8.
  explicit Matcher(std::string_view text) : text_(text), steps_left_(most_steps_a_byte * text.size()) {}

  /// Where the match of `term` that starts at `text[at]` ends, or `none`.
  std::size_t match(const Term& term, std::size_t at) { return match({&term, &term + 1, nullptr}, at); }

 private:
  static constexpr std::size_t most_steps_a_byte = 4096;  // so that no pattern and no text can hang it

  /// What is left to match: the terms up to `end`, and then what follows their group.
  struct Rest {
    const Term* next;
    const Term* end;
    const Rest* outer;
  };

  std::size_t match(Rest rest, std::size_t at) {
    spend(1);
    while (rest.next == rest.end) {
      if (rest.outer == nullptr) return at;
      rest = *rest.outer;
    }
    const Term& term = *rest.next++;
    bool holds = false;
    switch (term.kind) {
      case Term::Kind::run:
        return match_run(term, rest, at);
      case Term::Kind::group:
        return match_options(term, &rest, at);
      case Term::Kind::ahead:
        holds = match_options(term, nullptr, at) != none;
        break;
      case Term::Kind::not_ahead:
        holds = match_options(term, nullptr, at) == none;
        break;
      case Term::Kind::line_start:
        holds = at == 0 || (text_[at - 1] == '\n' && at < text_.size());
        break;
      case Term::Kind::line_end:
        holds = at == text_.size() || text_[at] == '\n';
        break;
    }
    return holds ? match(rest, at) : none;
  }

  std::size_t match_options(const Term& term, const Rest* outer, std::size_t at) {
    for (const std::vector<Term>& option : term.options) {
      const std::size_t end = match({option.data(), option.data() + option.size(), outer}, at);
      if (end != none) return end;
    }
    return none;
  }

  std::size_t match_run(const Term& run, const Rest& rest, std::size_t start) {
    std::size_t shortest = start;
    for (std::size_t count = 0; count < run.least; ++count, spend(1)) {
      const std::size_t next = run.set.skip(text_, shortest, 1);
      if (next == shortest) return none;
      shortest = next;
    }
    std::size_t at = run.set.skip(text_, shortest, run.most - run.least);
    spend(at - shortest);
    for (;; at -= character_before(text_, at).size) {
      const std::size_t end = match(rest, at);
      if (end != none || run.possessive || at == shortest) return end;
    }
  }

  void spend(std::size_t steps) {
    if (steps > steps_left_) give_up();
    steps_left_ -= steps;
  }

  [[noreturn]] MICROGPT_COLD static void give_up() {
    throw ArgumentError(
        message("the tokenizer's pattern takes more than ", most_steps_a_byte,
                " steps for each byte of this text; shorten its longest run of like characters"));
  }

  std::string_view text_;
  std::size_t steps_left_;
};

/// It must not match the empty text.
class Pattern {
 public:
  explicit Pattern(std::string literal) : literal_(std::move(literal)) {}
  explicit Pattern(Term expression) : expression_(std::move(expression)) {}
  /// One character of a class.
  explicit Pattern(unicode::Class one) : expression_{Term::Kind::run, unicode::Set(one)} {}

  /// Empty for an expression.
  const std::string& literal() const { return literal_; }

  /// Calls `visit(start, end, is_match)` for each match in UTF-8 `text`, and each stretch between them.
  template <class Visit>
  void scan(std::string_view text, Visit visit) const {
    std::size_t done = 0;
    const auto found = [&](std::size_t start, std::size_t end) {
      if (start > done) visit(done, start, false);
      visit(start, end, true);
      done = end;
    };
    if (literal_.empty()) {
      Matcher matcher(text);
      for (std::size_t at = 0; at < text.size();) {
        const std::size_t end = matcher.match(expression_, at);
        if (end != Matcher::none) found(at, end);
        at = end != Matcher::none ? end : at + character_at(text, at).size;
      }
    } else {
      for (std::size_t at = 0; (at = text.find(literal_, done)) != std::string_view::npos;)
        found(at, at + literal_.size());
    }
    if (done < text.size()) visit(done, text.size(), false);
  }

  /// `text` with `replacement` in place of each match.
  std::string replace(std::string_view text, std::string_view replacement) const {
    std::string result;
    scan(text, [&](std::size_t start, std::size_t end, bool is_match) {
      result += is_match ? replacement : text.substr(start, end - start);
    });
    return result;
  }

 private:
  std::string literal_;
  Term expression_;
};

}  // namespace microgpt::detail
