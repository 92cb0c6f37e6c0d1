// Jinja's tests: `value is name(arguments)`.
#pragma once

#include <string_view>
#include <utility>

#include "microgpt_cuda/model/jinja/operators.hpp"

namespace microgpt::detail::jinja {

inline bool has_length(const Value& value) {
  return value.is(Kind::undefined) || value.is(Kind::string) || value.is(Kind::dict) ||
         (value.has_items() && !value.is(Kind::generator));
}

inline bool is_same(const Value& value, const Value& other) {
  if (!other.is(Kind::none) && !other.is(Kind::boolean)) refuse("the test 'sameas' with ", other.type());
  return value.kind == other.kind && value.integer == other.integer;
}

inline bool passes_test(std::string_view name, const Value& value, const Arguments& arguments) {
  constexpr std::pair<std::string_view, Kind> kinds[] = {
      {"undefined", Kind::undefined}, {"none", Kind::none},  {"boolean", Kind::boolean},
      {"integer", Kind::integer},     {"float", Kind::real}, {"string", Kind::string},
      {"mapping", Kind::dict}};
  constexpr std::pair<std::string_view, std::string_view> comparisons[] = {
      {"eq", "=="}, {"equalto", "=="}, {"ne", "!="},         {"lt", "<"},  {"lessthan", "<"},
      {"le", "<="}, {"gt", ">"},       {"greaterthan", ">"}, {"ge", ">="}, {"in", "in"}};
  for (const auto& [test, kind] : kinds) {
    if (name == test) return value.is(kind);
  }
  for (const auto& [test, sign] : comparisons) {
    if (name == test || name == sign) return compare(sign, value, arguments.single());
  }
  if (name == "defined") return !value.is(Kind::undefined);
  if (name == "number") return value.is_number();
  if (name == "true" || name == "false") return is_same(value, boolean(name == "true"));
  if (name == "sameas") return is_same(value, arguments.single());
  if (name == "iterable") return has_length(value) || value.is(Kind::generator) || value.is(Kind::loop);
  if (name == "sequence") return has_length(value) && !value.is(Kind::view);
  if (name == "callable") return value.is(Kind::undefined) || value.kind >= Kind::loop;
  if (name == "even" || name == "odd") return is_true(arithmetic("%", value, integer(2))) == (name == "odd");
  if (name == "divisibleby") return !is_true(arithmetic("%", value, arguments.single()));
  refuse("the test ", quote(name));
}

}  // namespace microgpt::detail::jinja
