// Jinja's filters, `value | name(arguments)`, with transformers' own `tojson`.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/jinja/members.hpp"
#include "microgpt_cuda/model/jinja/tests.hpp"

namespace microgpt::detail::jinja {

/// One use of a filter.
struct Filtering {
  const Value& value;
  const Arguments& arguments;
  Budget& budget;  ///< for a filter that does more than read its value and arguments once
};

inline Value apply_filter(std::string_view name, const Filtering& call);

namespace filters {

/// What a path such as 'function.name' leads to from `item`. None leads to the item itself.
inline Value follow(Value item, const Value& path, Budget& budget) {
  if (path.is(Kind::none)) return item;
  for (const Value& key : path.is(Kind::string) ? split(path.text(), own("."), -1) : List{path}) {
    budget.spend(item_bytes + key.weight + (item.is(Kind::string) ? item.weight : 0));
    const std::string_view name = key.is(Kind::string) ? key.text().bytes() : "";
    std::uint32_t index = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), index);
    item = subscript(item, error == std::errc{} && end == name.data() + name.size() ? integer(index) : key);
  }
  return item;
}

/// What `sort`, `dictsort` and `unique` tell an item by.
inline Value sort_key(const Value& item, const Value& path, const Value& case_sensitive, Budget& budget) {
  const Value key = follow(item, path, budget);
  budget.spend(key.weight);
  return key.is(Kind::string) && !is_true(case_sensitive) ? string(lower(key.text())) : key;
}

inline Value sorted(const List& items, const Value& path, const Value& case_sensitive, bool reverse,
                    Budget& budget) {
  std::vector<std::pair<Value, Value>> keyed;
  for (const Value& item : items) keyed.emplace_back(sort_key(item, path, case_sensitive, budget), item);
  std::stable_sort(keyed.begin(), keyed.end(), [&](const auto& a, const auto& b) {
    budget.spend(step_work);
    return !equal(a.first, b.first) && (reverse ? less(b.first, a.first) : less(a.first, b.first));
  });
  List result;
  for (const auto& each : keyed) result.push_back(each.second);
  return list(std::move(result));
}

inline Value sort(const Filtering& call) {
  const auto [descending, case_sensitive, path] =
      call.arguments.bind({{"reverse", {}}, {"case_sensitive", {}}, {"attribute", {}}});
  if (path.is(Kind::string) && contains(path, own(","))) refuse("sorting by several attributes");
  return sorted(items_of(call.value), path, case_sensitive, is_true(descending), call.budget);
}

/// `min` and `max`.
template <bool Greatest>
Value extreme(const Filtering& call) {
  const auto [case_sensitive, path] = call.arguments.bind({{"case_sensitive", {}}, {"attribute", {}}});
  return subscript(sorted(items_of(call.value), path, case_sensitive, Greatest, call.budget), integer(0));
}

inline Value dictsort(const Filtering& call) {
  const auto [case_sensitive, by, descending] =
      call.arguments.bind({{"case_sensitive", {}}, {"by", own("key")}, {"reverse", {}}});
  const Value place = integer(by.text().bytes() == "value" ? 1 : 0);
  return sorted(pairs_of(call.value), place, case_sensitive, is_true(descending), call.budget);
}

inline Value unique(const Filtering& call) {
  const auto [case_sensitive, path] = call.arguments.bind({{"case_sensitive", {}}, {"attribute", {}}});
  std::set<std::string> seen;
  List result;
  for (const Value& item : items_of(call.value)) {
    if (seen.insert(key_of(sort_key(item, path, case_sensitive, call.budget))).second) result.push_back(item);
  }
  return list(std::move(result), Kind::generator);
}

/// `map` and `select` take anything false for an empty list.
inline List items_if_true(const Value& value) { return is_true(value) ? items_of(value) : List{}; }

/// The arguments from place `first` on.
inline Arguments later_arguments(const Arguments& arguments, std::size_t first) {
  const List& all = arguments.positional;
  return {List(all.begin() + std::min(first, all.size()), all.end()), arguments.named};
}

/// select, reject, selectattr and rejectattr.
template <bool Keeps, bool ByAttribute>
Value choose(const Filtering& call) {
  const List& given = call.arguments.positional;
  if (ByAttribute && given.empty()) fail("a filter lacks the name of its attribute");
  constexpr std::size_t test = ByAttribute ? 1 : 0;
  const Arguments of_test = later_arguments(call.arguments, test + 1);
  List result;
  for (const Value& item : items_if_true(call.value)) {
    call.budget.spend(work_of(of_test));
    const Value tested = follow(item, ByAttribute ? given[0] : Value{}, call.budget);
    if (!of_test.positional.empty()) call.budget.spend(work_of(tested));
    const bool passes =
        given.size() > test ? passes_test(given[test].text().bytes(), tested, of_test) : is_true(tested);
    if (passes == Keeps) result.push_back(item);
  }
  return list(std::move(result), Kind::generator);
}

inline Value map(const Filtering& call) {
  List items = items_if_true(call.value);
  if (call.arguments.positional.empty()) {
    const auto [path, otherwise] = call.arguments.bind({{"attribute", {}}, {"default", {}}});
    for (Value& item : items) {
      item = follow(item, path, call.budget);
      if (item.is(Kind::undefined) && !otherwise.is(Kind::none)) item = otherwise;
    }
  } else {
    const std::string_view name = call.arguments.positional[0].text().bytes();
    if (name == "map") refuse("mapping the filter 'map'");
    const Arguments rest = later_arguments(call.arguments, 1);
    for (Value& item : items) item = apply_filter(name, {item, rest, call.budget});
  }
  return list(std::move(items), Kind::generator);
}

inline Value join(const Filtering& call) {
  const auto [separator, path] = call.arguments.bind({{"d", own("")}, {"attribute", {}}});
  List items = items_of(call.value);
  for (Value& item : items) {
    item = to_string(follow(item, path, call.budget));
    call.budget.spend(item.weight);
  }
  return string(jinja::join(items, to_string(separator).text()));
}

inline Value first(const Filtering& call) {
  List items = items_of(call.value);
  if (items.empty()) return undefined("the first item");
  if (call.value.is(Kind::generator)) call.value.as<List>().assign(items.begin() + 1, items.end());
  return items.front();
}

inline Value last(const Filtering& call) {
  const List items = items_of(call.value);
  return items.empty() ? undefined("the last item") : items.back();
}

inline Value reverse(const Filtering& call) {
  if (call.value.is(Kind::string)) return slice(call.value, {}, {}, integer(-1));
  const List items = items_of(call.value);
  return list({items.rbegin(), items.rend()}, call.value.is(Kind::generator) ? Kind::list : Kind::generator);
}

inline Value length(const Value& value) {
  if (!has_length(value)) value.reject("something with a length");
  if (value.is(Kind::string)) return integer(value.text().character_starts().size() - 1);
  if (value.is(Kind::dict)) return integer(value.as<Dict>().entries().size());
  return integer(value.has_items() ? value.as<List>().size() : 0);
}

inline Value with_default(const Filtering& call) {
  const auto [otherwise, if_false] = call.arguments.bind({{"default_value", own("")}, {"boolean", {}}});
  return call.value.is(Kind::undefined) || (is_true(if_false) && !is_true(call.value)) ? otherwise
                                                                                       : call.value;
}

/// An indent, which is a string or a number of spaces.
inline Text indent_of(const Value& width) {
  return width.is(Kind::string) ? width.text() : repeat(own(" "), width.whole()).text();
}

/// Cut at each of Python's line ends.
inline List lines_of(const Text& text) {
  const auto to_newline = [](char32_t point, std::string& out) {
    out = "\n";
    return std::u32string_view(U"\r\v\f\x1C\x1D\x1E\x85\u2028\u2029").find(point) != std::string::npos;
  };
  const Value newline = own("\n");
  return split(jinja::replace(text, own("\r\n"), newline.text(), -1).respelled(to_newline), newline, -1);
}

inline Value indent(const Filtering& call) {
  const auto [width, indents_first, indents_blank] =
      call.arguments.bind({{"width", integer(4)}, {"first", {}}, {"blank", {}}});
  const Text margin = indent_of(width);
  call.budget.spend(margin.size());
  const List lines = lines_of(call.value.text());
  Text result;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) result.append("\n", Author::own);
    if (i == 0 ? is_true(indents_first) : is_true(lines[i]) || is_true(indents_blank)) result.append(margin);
    result.append(lines[i].text());
  }
  return string_like(call.value, std::move(result));
}

inline Value tojson(const Filtering& call) {
  const auto [ensure_ascii, width, separators, sort_keys] =
      call.arguments.bind({{"ensure_ascii", {}}, {"indent", {}}, {"separators", {}}, {"sort_keys", {}}});
  JsonWriter writer{is_true(ensure_ascii), is_true(sort_keys)};
  if (!width.is(Kind::none)) {
    writer.indent = indent_of(width);
    writer.item_separator = {",", Author::own};
    call.budget.spend(writer.indent->size());
  }
  if (!separators.is(Kind::none)) {
    writer.item_separator = subscript(separators, integer(0)).text();
    writer.key_separator = subscript(separators, integer(1)).text();
  }
  Text text;
  writer.write(call.value, text);
  return string(std::move(text));
}

/// `int` and `float`, which give their default for what is no number.
template <bool Whole>
Value to_number(const Filtering& call) {
  Value unset = call.arguments.bind({{"default", Whole ? integer(0) : real(0)}})[0];
  Value value = call.value;
  if (value.is(Kind::undefined)) value.reject("");
  if (value.is(Kind::string)) {
    const Text text = strip(value.text(), {}, Sides::both);
    const char* const first = text.bytes().data() + (starts_with(text.bytes(), "+") ? 1 : 0);
    const char* const last = text.bytes().data() + text.size();
    const auto reads_into = [&](auto& number) {
      const auto [end, error] = std::from_chars(first, last, number);
      return error == std::errc{} && end == last;
    };
    value = {};
    value.kind = reads_into(value.integer) ? Kind::integer : reads_into(value.real) ? Kind::real : Kind::none;
  }
  if (!value.is_number()) return unset;
  if (!Whole) return real(value.number());
  if (value.is_whole()) return integer(value.integer);
  if (!(std::abs(value.real) < 0x1p63)) refuse("an integer beyond 64 bits");
  return integer(static_cast<std::int64_t>(value.real));
}

inline Value replace(const Filtering& call) {
  const auto [old, replacement, count] = call.arguments.bind({{"old", {}}, {"new", {}}, {"count", {}}});
  return string(jinja::replace(to_string(call.value).text(), to_string(old), to_string(replacement).text(),
                               count.is(Kind::none) ? -1 : count.whole()));
}

inline Value trim(const Filtering& call) {
  return string_like(
      call.value, strip(to_string(call.value).text(), call.arguments.bind({{"chars", {}}})[0], Sides::both));
}

inline Text title(const Text& text) {
  return with_capitals(text, [](char32_t point) {
    return is_space(point) || std::u32string_view(U"-({[<").find(point) != std::string::npos;
  });
}

template <Text (*Change)(const Text&)>
Value change_text(const Filtering& call) {
  return string_like(call.value, Change(to_string(call.value).text()));
}

inline Value safe(const Filtering& call) {
  Value markup = to_string(call.value);
  markup.is_markup = true;
  return markup;
}

inline Value escape(const Filtering& call) {
  return safe(
      {call.value.is_markup ? call.value : change_text<escape_html>(call), call.arguments, call.budget});
}

inline Value items(const Filtering& call) {
  return list(call.value.is(Kind::undefined) ? List{} : pairs_of(call.value), Kind::generator);
}

inline Value as_list(const Filtering& call) { return list(items_of(call.value)); }
inline Value as_string(const Filtering& call) { return to_string(call.value); }

struct Named {
  std::string_view name;
  Value (*apply)(const Filtering&);
};

inline constexpr Named all[] = {{"capitalize", change_text<capitalize>},
                                {"d", with_default},
                                {"default", with_default},
                                {"dictsort", dictsort},
                                {"e", escape},
                                {"escape", escape},
                                {"first", first},
                                {"float", to_number<false>},
                                {"indent", indent},
                                {"int", to_number<true>},
                                {"items", items},
                                {"join", join},
                                {"last", last},
                                {"list", as_list},
                                {"lower", change_text<lower>},
                                {"map", map},
                                {"max", extreme<true>},
                                {"min", extreme<false>},
                                {"reject", choose<false, false>},
                                {"rejectattr", choose<false, true>},
                                {"replace", replace},
                                {"reverse", reverse},
                                {"safe", safe},
                                {"select", choose<true, false>},
                                {"selectattr", choose<true, true>},
                                {"sort", sort},
                                {"string", as_string},
                                {"title", change_text<title>},
                                {"tojson", tojson},
                                {"trim", trim},
                                {"unique", unique},
                                {"upper", change_text<upper>}};

}  // namespace filters

inline Value apply_filter(std::string_view name, const Filtering& call) {
  if (name == "length" || name == "count") {  // which templates ask of all the messages, for each message
    call.budget.spend(step_work + (call.value.is(Kind::string) ? call.value.weight : 0));
    return filters::length(call.value);
  }
  for (const filters::Named& filter : filters::all) {
    if (filter.name != name) continue;
    call.budget.spend(step_work + work_of(call.value) + work_of(call.arguments));
    Value result = filter.apply(call);
    call.budget.spend(work_of(result));
    return result;
  }
  refuse("the filter ", quote(name));
}

}  // namespace microgpt::detail::jinja
