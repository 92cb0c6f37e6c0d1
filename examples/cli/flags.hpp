// The kinds of option that a command can have, over CLI11.
#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"

namespace cli::flags {

/// Decimal, and all of `text`. CLI11's own conversion reads 010 as 8, and wraps -1 round to 2^64 - 1.
template <class T>
T parse_number(const std::string& text, const std::string& option) {
  using microgpt::detail::message;
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc{} && end == text.data() + text.size()) return value;
  const std::string expected = std::is_floating_point_v<T> ? "a number that a float can hold"
                               : std::is_signed_v<T>
                                   ? message("a whole number up to ", std::numeric_limits<T>::max())
                                   : message("a whole number from 0 to ", std::numeric_limits<T>::max());
  throw microgpt::ArgumentError(option + " is " + microgpt::detail::quote(text) + ", but must be " +
                                expected);
}

/// An option whose text goes through `convert` into `target`.
template <class Target, class Convert>
CLI::Option* add(CLI::App& command, const std::string& names, Target& target, const char* help,
                 const Convert& convert) {
  return command.add_option_function<std::string>(
      names, [&target, convert](const std::string& text) { target = convert(text); }, help);
}

inline CLI::Option* add_text(CLI::App& command, const std::string& names, std::optional<std::string>& target,
                             const char* help) {
  return add(command, names, target, help, [](const std::string& text) { return text; });
}

inline CLI::Option* add_file(CLI::App& command, const std::string& name, std::optional<std::string>& target,
                             const std::string& help) {
  return add_text(command, name, target, (help + "; - is standard input").c_str())->type_name("FILE");
}

template <class T, class Target>
void add_number(CLI::App& command, const std::string& names, Target& target, const char* help) {
  const std::string option = names.substr(names.find("--"));
  add(command, names, target, help, [option](const std::string& text) {
    return parse_number<T>(text, option);
  })->type_name(std::is_floating_point_v<T> ? "NUMBER" : "N");
}

/// One value each time, as a string: CLI11 would split a list's value that looks like [a,b].
inline CLI::Option* add_repeatable(CLI::App& command, const std::string& name, const std::string& help,
                                   const std::function<void(std::string)>& take) {
  return command.add_option(name)
      ->description(help + "; give it again for more")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each(take);
}

inline void add_choice(CLI::App& command, const std::string& name, std::string& target, const char* help,
                       const std::vector<std::string>& choices) {
  command.add_option(name, target, help)->check(CLI::IsMember(choices))->capture_default_str();
}

/// An option that names one of `choices`.
template <class Value>
void add_named(CLI::App& command, const std::string& name, std::optional<Value>& target, const char* help,
               const std::vector<std::pair<std::string, Value>>& choices) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  const auto look_up = [=](const std::string& text) {
    return choices.at(std::find(names.begin(), names.end(), text) - names.begin()).second;
  };
  add(command, name, target, help, look_up)->check(CLI::IsMember(names));
}

/// The words after the program's name, last first, as CLI11 takes them. It would give `--prompt=` the next
/// word as its value, so an empty value becomes a word of its own.
inline std::vector<std::string> words_for(const CLI::App& app, int argc, char** argv) {
  const auto takes_value = [&](const std::string& name) {
    const auto commands = app.get_subcommands([&](const CLI::App* command) {
      const CLI::Option* option = name[0] == '-' ? command->get_option_no_throw(name) : nullptr;
      return option != nullptr && option->get_items_expected_min() > 0;
    });
    return !commands.empty();
  };
  std::vector<std::string> words;
  bool is_value = false;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    const std::string name = word.substr(0, word.find('='));
    const bool is_option = !is_value && takes_value(name);
    is_value = is_option && word == name;
    const bool has_empty_value = is_option && word == name + "=";
    words.push_back(has_empty_value ? name : word);
    if (has_empty_value) words.emplace_back();
  }
  return {words.rbegin(), words.rend()};
}

}  // namespace cli::flags
