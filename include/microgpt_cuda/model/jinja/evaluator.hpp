// Runs a parsed template.
#pragma once

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <ctime>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/jinja/filters.hpp"
#include "microgpt_cuda/model/jinja/functions.hpp"
#include "microgpt_cuda/model/jinja/syntax.hpp"

namespace microgpt::detail::jinja {

using Variables = std::map<std::string, Value>;

/// For one run.
class Evaluator {
 public:
  /// It keeps `line` at the line that it is running, for an error to name.
  Evaluator(std::size_t work, std::time_t now, int& line) : budget_(work), now_(now), line_(line) {}

  Text run(const Node& body, Variables variables) && {
    for (const char* name : function_names) variables.emplace(name, own(name, Kind::function));
    return capture(body, std::make_shared<Scope>(Scope{std::move(variables), nullptr}));
  }

 private:
  /// The template, each turn of a loop and each call of a macro has one. An `if` has none.
  struct Scope {
    Variables variables;
    std::shared_ptr<Scope> outer;
  };
  using ScopePointer = std::shared_ptr<Scope>;

  struct Macro {
    const Node* definition;
    std::weak_ptr<Scope> scope;  // which holds the macro in turn
  };

  enum class Flow { onward, leave_loop, next_item };

  static ScopePointer inside(const ScopePointer& outer) { return std::make_shared<Scope>(Scope{{}, outer}); }

  Text capture(const Node& body, const ScopePointer& scope) {
    Text out;
    execute(body, scope, out);
    return out;
  }

  Flow execute(const Node& node, const ScopePointer& scope, Text& out) {
    const Level level(depth_, max_depth);
    budget_.spend(step_work);
    if (node.form == Form::body) {
      for (const Node& statement : node.children) {
        if (const Flow flow = execute(statement, scope, out); flow != Flow::onward) return flow;
      }
    } else if (node.form == Form::branches) {
      for (std::size_t i = 0; i < node.children.size(); i += 2) {
        if (is_true(evaluate(node[i], scope))) return execute(node[i + 1], scope, out);
      }
    } else if (node.form == Form::output) {
      out.append(paid(to_string(evaluate(node[0], scope))).text());
    } else if (node.form == Form::loop) {
      run_loop(node, scope, out);
    } else if (node.form == Form::assignment) {
      assign(node[0], evaluate(node[1], scope), scope);
    } else if (node.form == Form::macro) {
      Value& macro = scope->variables[node.name] = {Kind::macro};
      macro.object = std::make_shared<Macro>(Macro{&node, scope});
    } else {
      return node.form == Form::leave_loop ? Flow::leave_loop : Flow::next_item;
    }
    return Flow::onward;
  }

  void run_loop(const Node& node, const ScopePointer& scope, Text& out) {
    const Value all = paid(list(items_of(evaluate(node[1], scope))));
    const auto loop = std::make_shared<Loop>();
    std::size_t fetched = 0;
    loop->fetch = [&] {
      while (fetched < all.as<List>().size()) {
        const Value& item = all.as<List>()[fetched++];
        const ScopePointer trial = inside(scope);
        assign(node[0], item, trial);
        if (!is_true(evaluate(node[2], trial))) continue;
        loop->items.push_back(item);
        return true;
      }
      return false;
    };
    Value loop_variable{Kind::loop};
    loop_variable.nesting = all.nesting;
    loop_variable.object = loop;
    bool finished_one = false;  // Jinja runs `else` also where every turn was cut short
    for (std::size_t index = 0; loop->reaches(index); ++index) {
      loop->index = index;
      const ScopePointer turn = inside(scope);
      turn->variables["loop"] = loop_variable;
      assign(node[0], Value(loop->items[index]), turn);
      const Flow flow = execute(node[3], turn, out);
      finished_one = finished_one || flow == Flow::onward;
      if (flow == Flow::leave_loop) break;
    }
    loop->fetch = nullptr;  // a namespace may keep the loop
    if (!finished_one && node.children.size() > 4) execute(node[4], inside(scope), out);
  }

  void assign(const Node& target, const Value& value, const ScopePointer& scope) {
    budget_.spend(step_work);
    if (target.form == Form::variable) {
      scope->variables[target.name] = value;
    } else if (target.form == Form::attribute) {
      const Value space = evaluate(target[0], scope);
      if (!space.is(Kind::space)) space.reject("a namespace");
      space.as<Dict>().set(target.value, value);
    } else {
      const List items = items_of(paid(value));
      if (items.size() != target.children.size())
        fail("there are ", items.size(), " values for ", target.children.size(), " names");
      for (std::size_t i = 0; i < items.size(); ++i) assign(target[i], items[i], scope);
    }
  }

  Value evaluate(const Node& node, const ScopePointer& scope) {
    const Level level(depth_, max_depth);
    budget_.spend(step_work);
    line_ = node.line;
    const auto child = [&](std::size_t place) { return evaluate(node[place], scope); };
    switch (node.form) {
      case Form::constant:
        return node.value;
      case Form::variable:
        return look_up(node.name, scope.get());
      case Form::captured:
        return string(capture(node[0], inside(scope)));
      case Form::negation:
        return boolean(!is_true(child(0)));
      case Form::conditional:
        return child(is_true(child(0)) ? 1 : 2);
      case Form::comparisons:
        return boolean(all_hold(node, scope));
      case Form::both:
      case Form::either: {
        const Value first = child(0);
        return is_true(first) == (node.form == Form::both) ? child(1) : first;
      }
      default:
        return apply(node, evaluate_children(node, scope));
    }
  }

  Arguments evaluate_children(const Node& node, const ScopePointer& scope) {
    Arguments all;
    for (const Node& child : node.children) {
      if (child.form == Form::named) {
        all.named.emplace_back(child.name, evaluate(child[0], scope));
      } else if (child.form == Form::unpacked && child.name == "*") {
        const Value items = paid(list(items_of(evaluate(child[0], scope))));
        all.positional.insert(all.positional.end(), items.as<List>().begin(), items.as<List>().end());
      } else if (child.form == Form::unpacked) {
        for (const Value& pair : pairs_of(paid(evaluate(child[0], scope))))
          all.named.emplace_back(as_name(paid(pair.as<List>()[0])), pair.as<List>()[1]);
      } else {
        all.positional.push_back(evaluate(child, scope));
      }
    }
    line_ = node.line;
    return all;
  }

  /// An argument's name has no author, so it must be one that cannot spell a marker.
  static std::string as_name(const Value& key) {
    const std::string_view name = key.text().bytes();
    if (!std::all_of(name.begin(), name.end(),
                     [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }))
      refuse("'**' with a key that is not a name");
    return std::string(name);
  }

  /// The operations that need the values of all their children.
  Value apply(const Node& node, Arguments operands) {
    List& rest = operands.positional;
    if (node.form == Form::list) return list(std::move(rest));
    if (node.form == Form::tuple) return list(std::move(rest), Kind::tuple);
    if (node.form == Form::dict) {
      Dict entries;
      for (std::size_t i = 0; i < rest.size(); i += 2) entries.set(paid(rest[i]), rest[i + 1]);
      return dict(std::move(entries));
    }
    const Value first = rest[0];
    rest.erase(rest.begin());
    switch (node.form) {
      case Form::attribute:
        return attribute(first, node.value);
      case Form::subscript:
        return subscript(first.is(Kind::string) ? paid(first) : first, paid(rest[0]));
      case Form::slice:
        return slice(paid(first), rest[0], rest[1], rest[2]);
      case Form::arithmetic:
        return paid(arithmetic(node.name, first, rest[0]));
      case Form::filter:
        return apply_filter(node.name, {first, operands, budget_});
      case Form::test:
        if (!rest.empty()) budget_.spend(work_of(first) + work_of(operands));
        return boolean(passes_test(node.name, first, operands));
      default:
        return call(first, operands);
    }
  }

  bool all_hold(const Node& comparisons, const ScopePointer& scope) {
    Value left = evaluate(comparisons[0], scope);
    for (std::size_t i = 1; i < comparisons.children.size(); ++i) {
      Value right = evaluate(comparisons[i][0], scope);
      const std::string& sign = comparisons[i].name;
      const bool searches = ends_with(sign, "in");
      budget_.spend(searches ? work_of(left) + work_of(right) : std::min(work_of(left), work_of(right)));
      if (!compare(sign, left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  static Value look_up(const std::string& name, const Scope* scope) {
    for (; scope != nullptr; scope = scope->outer.get()) {
      if (const auto found = scope->variables.find(name); found != scope->variables.end())
        return found->second;
    }
    if (name == "varargs" || name == "kwargs" || name == "self") refuse("the variable ", quote(name));
    return undefined(name);
  }

  Value call(const Value& callee, const Arguments& arguments) {
    if (callee.is(Kind::macro)) return call_macro(callee.as<Macro>(), arguments);
    budget_.spend(work_of(arguments));
    if (callee.is(Kind::method)) {
      const Value& self = callee.as<List>()[0];
      const std::string_view name = callee.as<List>()[1].text().bytes();
      return name == "get" ? call_method(self, name, arguments)
                           : paid(call_method(paid(self), name, arguments));
    }
    if (!callee.is(Kind::function)) callee.reject("something to call");
    const std::string_view name = callee.as<Text>().bytes();
    for (const Value& source : arguments.positional) budget_.spend(source.weight);  // a dict copies its keys
    if (name != "namespace") return paid(call_function(name, arguments, now_));
    Value space{Kind::space};
    budget_.spend(item_bytes * (1 + 2 * arguments.named.size()));
    space.object = {std::shared_ptr<void>(), &spaces_.emplace_back(entries_of(arguments))};
    return space;
  }

  Value call_macro(const Macro& macro, const Arguments& arguments) {
    const Node& definition = *macro.definition;
    const std::vector<Node>& parameters = definition[1].children;
    if (macro.scope.expired()) refuse("calling a macro after the end of the block that defines it");
    const ScopePointer scope = inside(macro.scope.lock());
    Variables named(arguments.named.begin(), arguments.named.end());
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const std::string& name = parameters[i].name;
      if (i < arguments.positional.size()) {
        scope->variables[name] = arguments.positional[i];
      } else {
        const auto given = named.extract(name);
        scope->variables[name] = given.empty() ? evaluate(parameters[i][0], scope) : given.mapped();
      }
    }
    if (arguments.positional.size() > parameters.size() || !named.empty())
      fail("the macro ", quote(definition.name), " is given an argument that it does not take");
    return string(capture(definition[0], scope));
  }

  /// Returns `value`, and counts the work of reading or making it.
  Value paid(Value value) {
    budget_.spend(work_of(value));
    return value;
  }

  Budget budget_;
  std::time_t now_;
  int& line_;
  int depth_ = 0;
  std::deque<Dict> spaces_;  // owned here, since a namespace can hold itself
};

}  // namespace microgpt::detail::jinja
