// The functions that transformers gives a template. None of them reaches a file.
#pragma once

#include <cstdint>
#include <ctime>
#include <string>
#include <string_view>
#include <utility>

#include "microgpt_cuda/model/jinja/operators.hpp"

namespace microgpt::detail::jinja {

/// The last three are Jinja's, and are refused when they are called.
inline constexpr const char* function_names[] = {"dict",         "namespace", "raise_exception", "range",
                                                 "strftime_now", "cycler",    "joiner",          "lipsum"};

/// For `dict` and `namespace`.
inline Dict entries_of(const Arguments& arguments) {
  Dict entries;
  for (const Value& source : arguments.positional) {
    for (const Value& pair : source.is(Kind::dict) ? pairs_of(source) : items_of(source)) {
      if (!pair.is_indexed() || pair.as<List>().size() != 2) pair.reject("a key with its value");
      entries.set(pair.as<List>()[0], pair.as<List>()[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) entries.set(own(name), value);
  return entries;
}

inline Value range(const Arguments& arguments) {
  constexpr std::size_t longest = 100000;  // as in Jinja's sandbox
  auto [from, to, by] = arguments.bind({{"start", {}}, {"stop", {}}, {"step", integer(1)}});
  if (arguments.positional.size() == 1) to = std::exchange(from, integer(0));
  const std::int64_t stop = to.whole();
  const std::int64_t step = by.whole();
  if (step == 0) fail("a range has a step of zero");
  List items;
  for (std::int64_t at = from.whole(); step > 0 ? at < stop : at > stop;) {
    if (items.size() == longest) fail("a range passes the limit of ", longest, " items");
    items.push_back(integer(at));
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return list(std::move(items), Kind::range);
}

/// In local time.
inline Value format_time(const Text& format, std::time_t time) {
  std::tm local{};
  localtime_r(&time, &local);
  Text result;
  for (std::size_t at = 0; at < format.size();) {
    const std::size_t field = std::min(format.find("%", at), format.size());
    result.append(format, at, field);
    if (field == format.size()) break;
    const std::string spec(format.bytes().substr(field, format.bytes().substr(field, 2) == "%-" ? 3 : 2));
    if (std::string_view("aAbBdeFHIjmMpSTuwyY%").find(spec.back()) == std::string::npos)
      refuse("a field of strftime_now other than those of a plain date and time");
    char text[64];
    result.append({text, std::strftime(text, sizeof text, spec.c_str(), &local)}, format.author(field));
    at = field + spec.size();
  }
  return string(std::move(result));
}

/// Any but `namespace`, whose result the evaluator owns.
inline Value call_function(std::string_view name, const Arguments& arguments, std::time_t now) {
  if (name == "dict") return dict(entries_of(arguments));
  if (name == "range") return range(arguments);
  if (name == "strftime_now") return format_time(arguments.single().text(), now);
  if (name != "raise_exception") refuse("the function ", quote(name));
  throw ArgumentError("the chat template refuses these messages: " +
                      printable(to_string(arguments.single()).text().bytes()));
}

}  // namespace microgpt::detail::jinja
