// A template's source as tokens, with white space handled as under transformers' `trim_blocks` and
// `lstrip_blocks`.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/jinja/text.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace microgpt::detail::jinja {

struct Lexeme {
  /// `sign` is an operator, a bracket, or one of {{ }} {% %}.
  enum Type { data, name, string, number, sign, end };

  Type type;
  std::string text;
  int line;
};

class Lexer {
 public:
  /// It keeps `line` at the line that it is reading, for an error to name.
  Lexer(std::string_view source, int& line)
      : source_(replace_all(replace_all(source, "\r\n", "\n"), "\r", "\n")), line_(line) {
    if (ends_with(source_, "\n")) source_.pop_back();
  }

  std::vector<Lexeme> read_all() && {
    while (at_ < source_.size()) {
      std::size_t tag = source_.find('{', at_);
      while (tag != npos && std::string_view("{%#").find(source_[tag + 1]) == npos)
        tag = source_.find('{', tag + 1);
      read_data(std::min(tag, source_.size()));
      if (tag == npos) break;
      if (source_[tag + 1] == '#') {
        skip_comment();
      } else {
        read_tag();
      }
    }
    add(Lexeme::end, "");
    return std::move(lexemes_);
  }

 private:
  static constexpr std::size_t npos = std::string::npos;

  static bool is_digit(char32_t point) { return point >= '0' && point <= '9'; }
  static bool is_in_name(char32_t point) {
    return is_digit(point) || point == '_' || ((point | 0x20) >= 'a' && (point | 0x20) <= 'z');
  }

  std::string_view rest() const { return std::string_view(source_).substr(at_); }
  void add(Lexeme::Type type, std::string_view text) { lexemes_.push_back({type, std::string(text), line_}); }

  std::string_view advance_to(std::size_t end) {
    const std::string_view passed = rest().substr(0, end - at_);
    line_ += static_cast<int>(std::count(passed.begin(), passed.end(), '\n'));
    at_ += passed.size();
    return passed;
  }

  bool take(std::string_view text) {
    if (!starts_with(rest(), text)) return false;
    advance_to(at_ + text.size());
    return true;
  }

  void skip_spaces() { advance_to(skip_while(source_, at_, is_space)); }

  /// The text up to `end`, less the white space that a tag there takes.
  void read_data(std::size_t end) {
    const bool starts_line = at_ == 0 || source_[at_ - 1] == '\n';
    std::string_view text = advance_to(end);
    const std::string_view tag = rest().substr(0, 3);
    if (ends_with(tag, "-")) {
      text = text.substr(0, skip_back_while(text, is_space));
    } else if (!tag.empty() && tag[1] != '{' && !ends_with(tag, "+")) {
      const std::size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || starts_line) && skip_while(text, last_line, is_space) == text.size())
        text = text.substr(0, last_line);
    }
    if (!text.empty()) add(Lexeme::data, text);
  }

  void open_tag() {
    advance_to(at_ + 2);
    if (!take("-")) take("+");
  }

  /// Takes the `closer` of a tag, if it is next, and the white space that goes with it.
  bool close_tag(const std::string& closer) {
    const bool is_block = closer != "}}";
    if (take("-" + closer)) {
      skip_spaces();
    } else if (take(closer)) {
      if (is_block) take("\n");
    } else {
      return is_block && take("+" + closer);
    }
    return true;
  }

  void skip_comment() {
    open_tag();
    const std::size_t end = source_.find("#}", at_);
    if (end == npos) fail("a comment is not closed");
    advance_to(end > at_ && (source_[end - 1] == '-' || source_[end - 1] == '+') ? end - 1 : end);
    close_tag("#}");
  }

  void read_tag() {
    const std::string closer = rest()[1] == '{' ? "}}" : "%}";
    add(Lexeme::sign, rest().substr(0, 2));
    open_tag();
    braces_ = 0;
    for (skip_spaces(); braces_ > 0 || !close_tag(closer); skip_spaces()) {
      if (at_ == source_.size()) fail("a tag lacks its ", quote(closer));
      read_lexeme();
    }
    if (lexemes_.back().text == "raw" && lexemes_[lexemes_.size() - 2].text == "{%") refuse("the tag 'raw'");
    add(Lexeme::sign, closer);
  }

  void read_lexeme() {
    const char first = source_[at_];
    if (first == '\'' || first == '"') return read_string();
    if (is_digit(first)) return read_number();
    if (is_in_name(first)) return read_name();
    for (const std::string_view sign : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (take(sign)) return add(Lexeme::sign, sign);
    }
    const std::string_view sign = advance_to(at_ + character_at(source_, at_).size);
    if (std::string_view("+-*/%~<>=.,:|()[]{}").find(sign) == npos) fail(quote(sign), " is out of place");
    braces_ += sign == "{" ? 1 : sign == "}" ? -1 : 0;
    add(Lexeme::sign, sign);
  }

  void read_name() {
    constexpr std::size_t longest = 200;  // so that looking one up is a step like any other
    add(Lexeme::name, advance_to(skip_while(source_, at_, is_in_name)));
    if (lexemes_.back().text.size() > longest) fail("a name passes the limit of ", longest, " bytes");
  }

  void read_number() {
    std::size_t end = skip_while(source_, at_, is_digit);
    const auto take_digits_after = [&](std::string_view start) {
      if (source_.compare(end, start.size(), start) == 0 && is_digit(source_[end + start.size()]))
        end = skip_while(source_, end + start.size(), is_digit);
    };
    if (source_[at_ - 1] != '.') {  // in `rows.0.1` they are two indices
      for (const std::string_view start : {".", "e", "e-", "e+", "E", "E-", "E+"}) take_digits_after(start);
    }
    add(Lexeme::number, advance_to(end));
  }

  void read_string() {
    const std::string_view mark = advance_to(at_ + 1);
    std::string text;
    while (!take(mark)) {
      if (at_ == source_.size()) fail("a string is not closed");
      if (take("\\")) {
        read_escape(text);
      } else {
        text += advance_to(at_ + 1);
      }
    }
    add(Lexeme::string, text);
  }

  /// What follows a backslash. As in Python, one that starts no escape stays.
  void read_escape(std::string& text) {
    const char letter = source_[at_];
    if (take("\n")) return;
    if (const std::size_t place = std::string_view("\\'\"abfnrtv").find(letter); place != npos) {
      text += "\\'\"\a\b\f\n\r\t\v"[place];
      ++at_;
      return;
    }
    if (letter == 'N' || (letter & 0x80) != 0) refuse("a backslash before N or a letter outside ASCII");
    const bool is_octal = letter >= '0' && letter <= '7';
    const int count = is_octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (count == 0) return text.push_back('\\');
    if (!is_octal) ++at_;
    const std::string_view digits = rest().substr(0, count);
    std::uint32_t point = 0;
    const auto used =
        std::from_chars(digits.data(), digits.data() + digits.size(), point, is_octal ? 8 : 16).ptr -
        digits.data();
    if ((!is_octal && used < count) || point > 0x10FFFF || (point >= 0xD800 && point < 0xE000))
      fail("an escape in a string is no character");
    append_utf8(text, point);
    at_ += used;
  }

  std::string source_;
  std::size_t at_ = 0;
  int& line_;
  int braces_ = 0;  // that are open in this tag, where }} closes two dicts
  std::vector<Lexeme> lexemes_;
};

}  // namespace microgpt::detail::jinja
