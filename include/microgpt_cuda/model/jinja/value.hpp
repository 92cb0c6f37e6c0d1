// The Python values that a template handles.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/jinja/text.hpp"

namespace microgpt::detail::jinja {

enum class Kind : char {
  undefined,  ///< holds a Text: the name that was missing
  none,
  boolean,
  integer,
  real,
  string,
  list,  ///< this and the next four hold a List
  tuple,
  range,
  view,       ///< of a dict's keys, values or items
  generator,  ///< what filters such as `map` give: it is always true, and can be read once
  dict,
  space,     ///< Jinja's namespace, a Dict that can change
  loop,      ///< holds a Loop
  macro,     ///< holds a Macro
  function,  ///< holds a Text: its name
  method,    ///< holds a List: its object and its name
};

/// A template has used a variable, an attribute or an item that is not there.
struct UndefinedError : ModelError {
  UndefinedError(const std::string& text, std::string missing) : ModelError(text), name(std::move(missing)) {}

  std::string name;
};

/// Cheap to copy. Its maker keeps it within the limits, so a walk over any value is short and shallow.
struct Value {
  Kind kind = Kind::none;
  bool is_markup = false;  ///< of a string that went through the filter `safe`
  int nesting = 0;
  std::size_t weight = 0;    ///< its bytes, with those of all that it holds
  std::int64_t integer = 0;  ///< of a boolean too
  double real = 0;
  std::shared_ptr<void> object = {};

  template <class Object>
  Object& as() const {
    return *static_cast<Object*>(object.get());
  }

  bool is(Kind other) const { return kind == other; }
  bool is_whole() const { return is(Kind::integer) || is(Kind::boolean); }
  bool is_number() const { return is_whole() || is(Kind::real); }
  bool has_items() const { return kind >= Kind::list && kind <= Kind::generator; }
  bool is_indexed() const { return kind >= Kind::list && kind <= Kind::range; }

  const char* type() const {
    constexpr const char* names[] = {
        "an undefined value", "none",    "a boolean",   "an integer", "a float",
        "a string",           "a list",  "a tuple",     "a range",    "a dict's view",
        "a generator",        "a dict",  "a namespace", "a loop",     "a macro",
        "a function",         "a method"};
    return names[static_cast<int>(kind)];
  }

  /// Fails because it is not what an operation has `wanted`.
  [[noreturn]] void reject(std::string_view wanted) const {
    if (!is(Kind::undefined)) fail("there is ", type(), " in place of ", wanted);
    constexpr std::size_t most_shown = 80;
    const std::string_view name = as<Text>().bytes();
    throw UndefinedError(quote(name.substr(0, most_shown)) + " is undefined", std::string(name));
  }

  const Text& text() const {
    if (!is(Kind::string)) reject("a string");
    return as<Text>();
  }

  std::int64_t whole() const {
    if (!is_whole()) reject("an integer");
    return integer;
  }

  double number() const {
    if (!is_number()) reject("a number");
    return is(Kind::real) ? real : static_cast<double>(integer);
  }
};

using List = std::vector<Value>;

inline Value boolean(bool truth) { return {Kind::boolean, false, 0, 0, truth ? 1 : 0}; }
inline Value integer(std::int64_t number) { return {Kind::integer, false, 0, 0, number}; }
inline Value real(double number) { return {Kind::real, false, 0, 0, 0, number}; }

inline Value string(Text text, Kind kind = Kind::string) {
  return {kind, false, 0, text.size(), 0, 0, std::make_shared<Text>(std::move(text))};
}

/// A string of the template's own.
inline Value own(std::string_view bytes, Kind kind = Kind::string) {
  return string({bytes, Author::own}, kind);
}

inline Value undefined(std::string_view name) { return own(name, Kind::undefined); }

/// Counts `item` as a part of `whole`.
inline void weigh(Value& whole, const Value& item) {
  whole.nesting = std::max(whole.nesting, item.nesting + 1);
  whole.weight += item.weight + item_bytes;
  require_depth(whole.nesting, max_nesting);
  require_size(whole.weight);
}

/// Adds to a list that is being made.
inline void push(List& items, Value item) {
  require_size(items.size() * item_bytes);
  items.push_back(std::move(item));
}

inline Value list(List items, Kind kind = Kind::list) {
  Value result{kind};
  for (const Value& item : items) weigh(result, item);
  result.object = std::make_shared<List>(std::move(items));
  return result;
}

/// The same bytes for values that are the same key of a dict.
inline std::string key_of(const Value& value) {
  if (value.is(Kind::string)) return std::string("s").append(value.text().bytes());
  if (value.is_whole()) return std::to_string(value.integer);
  if (value.is(Kind::none) || value.is(Kind::undefined)) return value.type();
  refuse(value.type(), " as a key");
}

/// Keeps the order in which its keys came.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  const std::vector<Entry>& entries() const { return entries_; }

  const Value* find(const Value& key) const {
    const auto place = places_.find(key_of(key));
    return place == places_.end() ? nullptr : &entries_[place->second].second;
  }

  void set(const Value& key, Value value) {
    const auto [place, is_new] = places_.try_emplace(key_of(key), entries_.size());
    if (is_new) entries_.emplace_back(key, Value{});
    entries_[place->second].second = std::move(value);
  }

 private:
  std::vector<Entry> entries_;
  std::map<std::string, std::size_t> places_;
};

inline Value dict(Dict entries) {
  Value result{Kind::dict};
  for (const auto& [key, value] : entries.entries()) {
    weigh(result, key);
    weigh(result, value);
  }
  result.object = std::make_shared<Dict>(std::move(entries));
  return result;
}

inline bool is_true(const Value& value) {
  if (value.is_number()) return value.number() != 0;
  if (value.is(Kind::string)) return value.text().size() > 0;
  if (value.is(Kind::dict)) return !value.as<Dict>().entries().empty();
  if (value.has_items()) return value.is(Kind::generator) || !value.as<List>().empty();
  return !value.is(Kind::none) && !value.is(Kind::undefined);
}

/// What a loop over it goes through. This uses up a generator.
inline List items_of(const Value& value) {
  if (value.is(Kind::generator)) return std::exchange(value.as<List>(), {});
  if (value.has_items()) return value.as<List>();
  List items;
  if (value.is(Kind::dict)) {
    for (const Dict::Entry& entry : value.as<Dict>().entries()) items.push_back(entry.first);
  } else if (value.is(Kind::string)) {
    const std::vector<std::size_t> starts = value.text().character_starts();
    for (std::size_t i = 1; i < starts.size(); ++i)
      push(items, string(value.text().part(starts[i - 1], starts[i])));
  } else if (!value.is(Kind::undefined)) {
    value.reject("something to loop over");
  }
  return items;
}

/// A dict's entries as tuples.
inline List pairs_of(const Value& value) {
  if (!value.is(Kind::dict)) value.reject("a dict");
  List pairs;
  for (const auto& [key, item] : value.as<Dict>().entries()) pairs.push_back(list({key, item}, Kind::tuple));
  return pairs;
}

/// What it counts as to read or to make `value`. What its items hold is shared, and at most compared.
inline std::size_t work_of(const Value& value) {
  constexpr std::size_t compared_per_work = 8;
  const std::size_t items = value.has_items()      ? value.as<List>().size()
                            : value.is(Kind::dict) ? 2 * value.as<Dict>().entries().size()
                                                   : 0;
  return items == 0 ? value.weight : items * item_bytes + value.weight / compared_per_work;
}

/// Those of a call.
struct Arguments {
  List positional;
  std::vector<std::pair<std::string, Value>> named = {};

  struct Parameter {
    const char* name;
    Value unset = {};
  };

  /// A value for each of a function's `parameters`.
  template <std::size_t Count>
  std::array<Value, Count> bind(const Parameter (&parameters)[Count]) const {
    require_at_most(Count);
    std::array<Value, Count> bound;
    for (std::size_t i = 0; i < Count; ++i)
      bound[i] = i < positional.size() ? positional[i] : parameters[i].unset;
    for (const auto& [name, value] : named) {
      std::size_t i = positional.size();
      while (i < Count && name != parameters[i].name) ++i;
      if (i == Count) refuse_named(name);
      bound[i] = value;
    }
    return bound;
  }

  void require_none() const {
    require_at_most(0);
    if (!named.empty()) refuse_named(named[0].first);
  }

  /// The only one.
  const Value& single() const {
    if (positional.size() != 1 || !named.empty()) refuse("a call with other than one argument here");
    return positional[0];
  }

 private:
  void require_at_most(std::size_t count) const {
    if (positional.size() > count) refuse("a call with ", positional.size(), " arguments here");
  }

  [[noreturn]] static void refuse_named(const std::string& name) {
    refuse("the argument ", quote(name), " here");
  }
};

inline std::size_t work_of(const Arguments& arguments) {
  std::size_t work = 0;
  for (const Value& value : arguments.positional) work += step_work + work_of(value);
  for (const auto& each : arguments.named) work += step_work + work_of(each.second);
  return work;
}

}  // namespace microgpt::detail::jinja
