// Jinja's statements.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/jinja/expression_parser.hpp"

namespace microgpt::detail::jinja {

class Parser : public ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  Node read_all() && { return body({}); }

 private:
  /// Statements up to a tag with one of the names `enders`, which is then next; or with none, up to the end.
  Node body(Words enders) {
    const Level level(nesting_, max_nesting);
    Node all = node(Form::body, "");
    while (peek().type != Lexeme::end) {
      if (peek().type == Lexeme::data) {
        all.add(node(Form::output, "", constant(own(next().text))));
      } else if (take("{{")) {
        all.add(node(Form::output, "", expressions()));
        expect("}}");
      } else {
        expect("{%");
        if (sees(enders)) return all;
        all.add(statement());
        expect("%}");
      }
    }
    if (enders.size() > 0) fail_for_lack_of(quote(*(enders.end() - 1)));
    return all;
  }

  /// The same, after the end of the tag that opens it.
  Node block(Words enders) {
    take(":");
    expect("%}");
    return body(enders);
  }

  /// A block and its `ender`, from which no `break` or `continue` can reach a loop outside.
  Node closed_block(std::string_view ender) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    Node inside = block({ender});
    in_loop_ = was_in_loop;
    next();
    return inside;
  }

  Node statement() {
    const std::string tag = expect_name();
    if (tag == "if") return branches();
    if (tag == "for") return loop();
    if (tag == "set") return assignment();
    if (tag == "macro") return macro();
    if (tag == "filter") return node(Form::output, "", captured("endfilter", /*starts_with_filter=*/true));
    if (tag == "generation")  // which marks an answer for training, and changes no text
      return node(Form::output, "", captured("endgeneration", /*starts_with_filter=*/false));
    const bool is_jump = tag == "break" || tag == "continue";
    if (is_jump && in_loop_) return node(tag == "break" ? Form::leave_loop : Form::next_item, "");
    if (is_jump || starts_with(tag, "end") || tag == "else" || tag == "elif")
      fail(quote(tag), " is out of place");
    refuse("the tag ", quote(tag));
  }

  Node branches() {
    Node all = node(Form::branches, "");
    do {
      all.add(disjunction());
      all.add(block({"elif", "else", "endif"}));
    } while (take("elif"));
    if (take("else")) {
      all.add(constant(boolean(true)));
      all.add(block({"endif"}));
    }
    next();
    return all;
  }

  /// A name, a namespace's attribute, or a tuple of them.
  Node target() {
    const Level level(nesting_, max_nesting);
    return one_or_tuple([&] {
      if (take("(")) {
        Node inside = target();
        expect(")");
        return inside;
      }
      Node variable = node(Form::variable, expect_name());
      if (!take(".")) return variable;
      Node attribute = node(Form::attribute, "", std::move(variable));
      attribute.value = own(expect_name());
      return attribute;
    });
  }

  Node loop() {
    Node all = node(Form::loop, "", target());
    expect("in");
    all.add(one_or_tuple([&] { return disjunction(); }));
    all.add(take("if") ? expression() : constant(boolean(true)));
    if (sees({"recursive"})) refuse("a 'recursive' loop");
    const bool was_in_loop = std::exchange(in_loop_, true);
    all.add(block({"else", "endfor"}));
    in_loop_ = was_in_loop;
    if (next().text == "else") all.add(closed_block("endfor"));
    return all;
  }

  Node assignment() {
    Node all = node(Form::assignment, "", target());
    all.add(take("=") ? expressions() : captured("endset", take("|")));
    return all;
  }

  /// A block's output as a value, put through the filters in its opening tag.
  Node captured(std::string_view ender, bool starts_with_filter) {
    std::vector<Node> filters;
    for (bool more = starts_with_filter; more; more = take("|")) filters.push_back(filter(constant({})));
    Node value = node(Form::captured, "", closed_block(ender));
    for (Node& each : filters) {
      each.height = std::max(each.height, value.height + 1);
      require_depth(each.height, max_depth);
      each.children[0] = std::move(value);
      value = std::move(each);
    }
    return value;
  }

  Node macro() {
    const std::string name = expect_name();
    Node parameters = node(Form::tuple, "");
    expect("(");
    read_items(")", [&] {
      const std::string parameter = expect_name();
      parameters.add(node(Form::named, parameter, take("=") ? expression() : constant(undefined(parameter))));
    });
    return node(Form::macro, name, closed_block("endmacro"), std::move(parameters));
  }

  bool in_loop_ = false;
};

}  // namespace microgpt::detail::jinja
