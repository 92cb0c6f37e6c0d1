// A parsed template.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/jinja/value.hpp"

namespace microgpt::detail::jinja {

/// Each comment lists the node's children.
enum class Form {
  constant,     ///< none; it has a `value`
  variable,     ///< none; it has a `name`
  list,         ///< the items
  tuple,        ///< the items
  dict,         ///< keys and values in turn
  attribute,    ///< the object; the attribute's name is its `value`
  subscript,    ///< the object, the key
  slice,        ///< the object, start, stop, step
  call,         ///< what is called, the arguments
  filter,       ///< its input, the arguments; it has a `name`
  test,         ///< the same
  named,        ///< the value of the argument, or the default of the parameter, of that `name`
  unpacked,     ///< a list or a dict of arguments; its `name` is * or **
  negation,     ///< the operand of `not`
  both,         ///< the operands of `and`
  either,       ///< the operands of `or`
  arithmetic,   ///< two operands; its `name` is the sign
  comparisons,  ///< the first operand, and for each further one a `named` with the sign
  conditional,  ///< the condition, the value if it holds, the value otherwise
  captured,     ///< a body, whose output is the value

  body,        ///< statements
  output,      ///< what is written
  branches,    ///< conditions and bodies in turn
  loop,        ///< the target, the items, the condition, the body, and any body after `else`
  assignment,  ///< the target, the value
  macro,       ///< the body, a tuple of the parameters; it has a `name`
  leave_loop,
  next_item,
};

struct Node {
  Form form = Form::constant;
  int line = 0;
  std::string name = {};
  Value value = {};
  std::vector<Node> children = {};
  int height = 0;

  const Node& operator[](std::size_t place) const { return children[place]; }

  void add(Node child) {
    height = std::max(height, child.height + 1);
    require_depth(height, max_depth);
    children.push_back(std::move(child));
  }
};

}  // namespace microgpt::detail::jinja
