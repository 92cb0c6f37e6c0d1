// What `value.name` and `value[key]` give, and the methods of strings and dicts.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/model/jinja/operators.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace microgpt::detail::jinja {

/// The variable `loop`. As in Jinja, a loop's condition is put to an item only once that item is needed.
struct Loop {
  List items;                   ///< those that have passed so far
  std::function<bool()> fetch;  ///< adds one more, or returns false
  std::size_t index = 0;

  bool reaches(std::size_t place) {
    while (items.size() <= place && fetch && fetch()) continue;
    return place < items.size();
  }

  Value member(std::string_view name) {
    if (name == "index" || name == "index0") return integer(index + (name == "index" ? 1 : 0));
    if (name == "first") return boolean(index == 0);
    if (name == "last") return boolean(!reaches(index + 1));
    if (name == "previtem") return index > 0 ? items[index - 1] : undefined(name);
    if (name == "nextitem") return reaches(index + 1) ? items[index + 1] : undefined(name);
    if (name != "length" && name != "revindex" && name != "revindex0") refuse("loop's ", quote(name));
    reaches(std::string::npos);
    return integer(items.size() - (name == "length" ? 0 : index) - (name == "revindex0" ? 1 : 0));
  }
};

/// Whether Python has such a method, implemented here or not: `schema.items` is one, whatever keys a dict
/// has. Those that would change their object are left out, as in transformers' sandbox.
inline bool has_method(const Value& value, std::string_view name) {
  constexpr std::string_view of_string =
      " capitalize casefold center count encode endswith expandtabs find format format_map index isalnum"
      " isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper"
      " join ljust lower lstrip maketrans partition removeprefix removesuffix replace rfind rindex rjust"
      " rpartition rsplit rstrip split splitlines startswith strip swapcase title translate upper zfill ";
  const std::string_view names = value.is(Kind::string) ? of_string
                                 : value.is(Kind::dict) ? " copy fromkeys get items keys values "
                                 : value.is_indexed()   ? " copy count index "
                                                        : "";
  return name.find(' ') == std::string::npos &&
         names.find(" " + std::string(name) + " ") != std::string::npos;
}

/// `value[key]`, which falls back on a method of that name.
inline Value subscript(const Value& value, const Value& key) {
  if (value.is(Kind::undefined)) value.reject("");
  if (value.is(Kind::dict) || value.is(Kind::space)) {
    if (const Value* found = value.as<Dict>().find(key)) return *found;
  }
  if (key.is(Kind::string)) {
    const std::string_view name = key.text().bytes();
    if (value.is(Kind::loop)) return value.as<Loop>().member(name);
    return has_method(value, name) ? list({value, key}, Kind::method) : undefined(name);
  }
  if (key.is_whole() && value.is_indexed()) {
    const List& items = value.as<List>();
    const std::size_t place = key.integer + (key.integer < 0 ? items.size() : 0);
    if (place < items.size()) return items[place];
  }
  if (key.is_whole() && value.is(Kind::string)) {
    const std::vector<std::size_t> starts = value.text().character_starts();
    const std::size_t place = key.integer + (key.integer < 0 ? starts.size() - 1 : 0);
    if (place < starts.size() - 1) return string(value.text().part(starts[place], starts[place + 1]));
  }
  return undefined(key.is_whole() ? "item " + std::to_string(key.integer) : "an item");
}

/// `value.name`, which looks for a method first.
inline Value attribute(const Value& value, const Value& name) {
  return has_method(value, name.text().bytes()) ? list({value, name}, Kind::method) : subscript(value, name);
}

inline Value call_dict_method(const Value& self, std::string_view name, const Arguments& arguments) {
  if (name == "get") {
    const auto [key, otherwise] = arguments.bind({{"key", {}}, {"default", {}}});
    const Value* found = self.as<Dict>().find(key);
    return found != nullptr ? *found : otherwise;
  }
  arguments.require_none();
  if (name == "items") return list(pairs_of(self), Kind::view);
  if (name == "keys") return list(items_of(self), Kind::view);
  if (name == "copy") return self;
  if (name != "values") refuse("the method ", quote(name));
  List values;
  for (const Dict::Entry& entry : self.as<Dict>().entries()) values.push_back(entry.second);
  return list(std::move(values), Kind::view);
}

/// str.format, for a pattern whose fields are all a bare {}.
inline Text format(const Text& pattern, const Arguments& arguments) {
  const List parts = split(pattern, own("{}"), -1);
  if (parts.size() - 1 > arguments.positional.size()) fail("the method 'format' has too few arguments");
  Text result;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].text().bytes().find_first_of("{}") != std::string::npos)
      refuse("the method 'format' with a field other than {}");
    if (i > 0) result.append(to_string(arguments.positional[i - 1]).text());
    result.append(parts[i].text());
  }
  return result;
}

/// The methods that look for a part of a string.
inline Value call_search_method(const Text& text, std::string_view name, const Value& part) {
  if (name == "startswith" || name == "endswith") {
    const List choices = part.is(Kind::tuple) ? part.as<List>() : List{part};
    return boolean(std::any_of(choices.begin(), choices.end(), [&](const Value& choice) {
      return (name == "startswith" ? starts_with : ends_with)(text.bytes(), choice.text().bytes());
    }));
  }
  const std::string_view wanted = part.text().bytes();
  if (name == "count") return integer(split(text, part, -1).size() - 1);
  if (name == "removeprefix") return string(text.part(starts_with(text.bytes(), wanted) ? wanted.size() : 0));
  if (name == "removesuffix")
    return string(text.part(0, text.size() - (ends_with(text.bytes(), wanted) ? wanted.size() : 0)));
  const std::size_t at = text.find(wanted);
  if (at == std::string::npos) return integer(-1);
  return integer(text.part(0, at).character_starts().size() - 1);
}

inline Value call_string_method(const Value& self, std::string_view name, const Arguments& arguments) {
  const Text& text = self.text();
  for (const std::string_view search :
       {"startswith", "endswith", "count", "find", "removeprefix", "removesuffix"}) {
    if (name == search) return call_search_method(text, name, arguments.single());
  }
  if (name == "strip" || name == "lstrip" || name == "rstrip") {
    const Sides sides = name == "strip" ? Sides::both : name == "lstrip" ? Sides::left : Sides::right;
    return string_like(self, strip(text, arguments.bind({{"chars", {}}})[0], sides));
  }
  if (self.is_markup) refuse("the method ", quote(name), " of markup");
  if (name == "split") {
    const auto [separator, cuts] = arguments.bind({{"sep", {}}, {"maxsplit", integer(-1)}});
    return list(split(text, separator, cuts.whole()));
  }
  if (name == "replace") {
    const auto [old, replacement, count] = arguments.bind({{"old", {}}, {"new", {}}, {"count", integer(-1)}});
    return string(replace(text, old, replacement.text(), count.whole()));
  }
  if (name == "join") return string(join(items_of(arguments.single()), text));
  if (name == "format") return string(format(text, arguments));
  if (name == "lower") return string(lower(text));
  if (name == "upper") return string(upper(text));
  if (name == "capitalize") return string(capitalize(text));
  if (name != "title") refuse("the method ", quote(name));
  return string(with_capitals(
      text, [](char32_t point) { return !in_category(point, "Ll") && !in_category(point, "Lu"); }));
}

inline Value call_method(const Value& self, std::string_view name, const Arguments& arguments) {
  if (self.is(Kind::dict)) return call_dict_method(self, name, arguments);
  if (self.is(Kind::string)) return call_string_method(self, name, arguments);
  refuse("the method ", quote(name), " of ", self.type());
}

}  // namespace microgpt::detail::jinja
