// Jinja's expressions by recursive descent, from the loosest operator to the tightest.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/jinja/lexer.hpp"
#include "microgpt_cuda/model/jinja/syntax.hpp"

namespace microgpt::detail::jinja {

class ExpressionParser {
 public:
  /// It keeps `line` at the line that it is reading, for an error to name.
  ExpressionParser(std::vector<Lexeme> lexemes, int& line) : lexemes_(std::move(lexemes)), line_(line) {}

 protected:
  using Words = std::initializer_list<std::string_view>;

  const Lexeme& peek(std::size_t ahead = 0) const {
    return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)];
  }

  const Lexeme& next() {
    const Lexeme& lexeme = peek();
    line_ = lexeme.line;
    ++at_;
    return lexeme;
  }

  /// Whether one of these names or signs comes so far `ahead`.
  bool sees(Words words, std::size_t ahead = 0) const {
    const Lexeme& lexeme = peek(ahead);
    return (lexeme.type == Lexeme::name || lexeme.type == Lexeme::sign) &&
           std::find(words.begin(), words.end(), lexeme.text) != words.end();
  }

  bool take(std::string_view word) {
    if (!sees({word})) return false;
    next();
    return true;
  }

  [[noreturn]] void fail_for_lack_of(const std::string& wanted) {
    const Lexeme& found = next();
    if (found.type == Lexeme::end) fail("the template ends where it needs ", wanted);
    fail("there is ", quote(found.text), " in place of ", wanted);
  }

  void expect(std::string_view word) {
    if (!take(word)) fail_for_lack_of(quote(word));
  }

  std::string expect_name() {
    if (peek().type != Lexeme::name) fail_for_lack_of("a name");
    return next().text;
  }

  template <class... Children>
  Node node(Form form, const std::string& name, Children... children) const {
    Node made{form, line_, name};
    (made.add(std::move(children)), ...);
    return made;
  }

  Node constant(Value value) const { return {Form::constant, line_, "", std::move(value)}; }

  /// Calls `read` for each item of a list with commas, up to and with its `closer`.
  template <class Read>
  void read_items(std::string_view closer, Read read) {
    while (!take(closer)) {
      read();
      if (!sees({closer})) expect(",");
    }
  }

  /// What `read` gives, or a tuple of those if there are commas.
  template <class Read>
  Node one_or_tuple(Read read) {
    Node first = read();
    if (!sees({","})) return first;
    Node tuple = node(Form::tuple, "", std::move(first));
    while (take(",") && !sees({")", "}}", "%}"})) tuple.add(read());
    return tuple;
  }

  Node expressions() {
    return one_or_tuple([&] { return expression(); });
  }

  Node expression() {
    const Level level(nesting_, max_nesting);
    Node value = disjunction();
    while (take("if")) {
      Node condition = disjunction();
      Node otherwise =
          take("else") ? expression() : constant(undefined("the value of an 'if' with no 'else'"));
      value = node(Form::conditional, "", std::move(condition), std::move(value), std::move(otherwise));
    }
    return value;
  }

  Node disjunction() { return chain(Form::either, {"or"}, &ExpressionParser::conjunction); }

  /// The filter that comes next, without its bar.
  Node filter(Node input) {
    Node filtered = node(Form::filter, expect_name(), std::move(input));
    if (take("(")) read_arguments(filtered);
    return filtered;
  }

  int nesting_ = 0;

 private:
  /// Operands with any of `signs` between them, grouped from the left.
  Node chain(Form form, Words signs, Node (ExpressionParser::*operand)()) {
    Node left = (this->*operand)();
    while (sees(signs)) {
      const std::string sign = next().text;
      left = node(form, sign, std::move(left), (this->*operand)());
    }
    return left;
  }

  Node conjunction() { return chain(Form::both, {"and"}, &ExpressionParser::negation); }

  Node negation() {
    if (!take("not")) return comparisons();
    const Level level(nesting_, max_nesting);
    return node(Form::negation, "", negation());
  }

  Node comparisons() {
    Node all = node(Form::comparisons, "", sum());
    while (sees({"==", "!=", "<", "<=", ">", ">=", "in"}) || (sees({"not"}) && sees({"in"}, 1))) {
      std::string sign = take("not") ? "not " : "";
      sign += next().text;
      all.add(node(Form::named, sign, sum()));
    }
    return std::move(all.children.size() == 1 ? all.children[0] : all);
  }

  Node sum() { return chain(Form::arithmetic, {"+", "-"}, &ExpressionParser::concatenation); }
  Node concatenation() { return chain(Form::arithmetic, {"~"}, &ExpressionParser::product); }
  Node product() { return chain(Form::arithmetic, {"*", "/", "//", "%", "**"}, &ExpressionParser::filtered); }

  Node filtered() {
    Node value = signed_term();
    while (sees({"|", "is"})) value = next().text == "|" ? filter(std::move(value)) : test(std::move(value));
    return value;
  }

  Node test(Node input) {
    const bool is_negated = take("not");
    Node tested = node(Form::test, expect_name(), std::move(input));
    const bool has_bare_argument =
        peek().type == Lexeme::sign ? sees({"[", "{"}) : !sees({"else", "or", "and"});
    if (take("(")) {
      read_arguments(tested);
    } else if (has_bare_argument) {
      tested.add(term());
    }
    if (is_negated) return node(Form::negation, "", std::move(tested));
    return tested;
  }

  Node signed_term() {
    if (!sees({"-", "+"})) return term();
    const Level level(nesting_, max_nesting);
    const std::string sign = next().text;
    return node(Form::arithmetic, sign, constant(integer(0)), signed_term());
  }

  Node term() {
    Node value = primary();
    while (true) {
      if (take(".")) {
        value = member(std::move(value));
      } else if (take("[")) {
        value = subscript(std::move(value));
      } else if (take("(")) {
        value = node(Form::call, "", std::move(value));
        read_arguments(value);
      } else {
        return value;
      }
    }
  }

  Node member(Node object) {
    if (peek().type == Lexeme::number) return node(Form::subscript, "", std::move(object), number());
    Node attribute = node(Form::attribute, "", std::move(object));
    attribute.value = own(expect_name());
    return attribute;
  }

  Node subscript(Node object) {
    const auto bound = [&] { return sees({":", "]"}) ? constant({}) : expression(); };
    Node access = node(Form::subscript, "", std::move(object), bound());
    if (sees({":"})) {
      access.form = Form::slice;
      for (int i = 0; i < 2; ++i) access.add(take(":") ? bound() : constant({}));
    }
    expect("]");
    return access;
  }

  void read_arguments(Node& call) {
    read_items(")", [&] {
      if (sees({"*", "**"})) {
        const std::string stars = next().text;
        return call.add(node(Form::unpacked, stars, expression()));
      }
      if (!sees({"="}, 1)) return call.add(expression());
      const std::string name = expect_name();
      next();
      call.add(node(Form::named, name, expression()));
    });
  }

  Node primary() {
    if (peek().type == Lexeme::number) return number();
    if (peek().type == Lexeme::string) {
      std::string text;
      while (peek().type == Lexeme::string) text += next().text;
      return constant(own(text));
    }
    if (take("true") || take("True")) return constant(boolean(true));
    if (take("false") || take("False")) return constant(boolean(false));
    if (take("none") || take("None")) return constant({});
    if (peek().type == Lexeme::name) return node(Form::variable, next().text);
    if (take("(")) {
      Node inside = sees({")"}) ? node(Form::tuple, "") : expressions();
      expect(")");
      return inside;
    }
    if (!sees({"[", "{"})) fail_for_lack_of("a value");
    return collection();
  }

  Node collection() {
    const bool is_dict = next().text == "{";
    Node all = node(is_dict ? Form::dict : Form::list, "");
    read_items(is_dict ? "}" : "]", [&] {
      all.add(expression());
      if (!is_dict) return;
      expect(":");
      all.add(expression());
    });
    return all;
  }

  Node number() {
    const std::string& digits = next().text;
    const char* end = digits.data() + digits.size();
    Value value = digits.find_first_of(".eE") == std::string::npos ? integer(0) : real(0);
    const auto read = value.is_whole() ? std::from_chars(digits.data(), end, value.integer)
                                       : std::from_chars(digits.data(), end, value.real);
    if (read.ec != std::errc{} || read.ptr != end) refuse("a number beyond 64 bits");
    return constant(value);
  }

  std::vector<Lexeme> lexemes_;
  std::size_t at_ = 0;
  int& line_;
};

}  // namespace microgpt::detail::jinja
