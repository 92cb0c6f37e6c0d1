// Messages and arguments as a template's variables.
#pragma once

#include <cstdint>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/chat_template.hpp"
#include "microgpt_cuda/model/jinja/value.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace microgpt::detail::chat {

/// A template writes an object's keys in the order that they came.
using OrderedJson = nlohmann::ordered_json;

/// `name` is what an error calls it.
inline OrderedJson parse_ordered(std::string_view text, const std::string& name) try {
  if (text.size() > jinja::max_value_bytes)
    throw ArgumentError(message("the JSON of ", name, " passes the limit of ", jinja::max_value_bytes, " bytes"));
  return OrderedJson::parse(text, [&](int depth, OrderedJson::parse_event_t /*event*/, OrderedJson& /*value*/) {
    if (depth < jinja::max_nesting - 2) return true;  // the list of messages and its holder are two more
    throw ArgumentError(message("the JSON of ", name, " is nested ", depth, " deep, which is past the limit"));
  });
} catch (const OrderedJson::exception& error) {
  std::string_view cause = error.what();
  cause.remove_prefix(cause.find("] ") + 2);
  cause = cause.substr(0, cause.find("; last read"));  // which need not be UTF-8
  throw ArgumentError(message("cannot read ", name, " as JSON: ", printable(cause)));
}

/// An empty text is an empty object.
inline OrderedJson parse_object(std::string_view text, const std::string& name) {
  OrderedJson json = text.empty() ? OrderedJson::object() : parse_ordered(text, name);
  if (!json.is_object()) throw ArgumentError(name + " must be a JSON object");
  return json;
}

inline jinja::Value message_text(std::string_view text) { return jinja::string({text, jinja::Author::message}); }

/// Templates make markers of roles and settings, as in '<|' + role + '|>'. So a bare word there is their own.
inline jinja::Value setting_text(std::string_view text) {
  const bool is_word = text.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") == std::string::npos;
  return is_word ? jinja::own(text) : message_text(text);
}

/// Its strings and keys all count as a message's text.
inline jinja::Value to_value(const OrderedJson& json) {
  if (json.is_string()) return message_text(json.get_ref<const std::string&>());
  if (json.is_boolean()) return jinja::boolean(json.get<bool>());
  if (json.is_number_float()) return jinja::real(json.get<double>());
  if (json.is_number_unsigned() && json.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max())
    throw ArgumentError("an integer for the chat template is 2^63 or more; give it as a string");
  if (json.is_number()) return jinja::integer(json.get<std::int64_t>());
  if (json.is_array()) {
    jinja::List items;
    for (const OrderedJson& item : json) items.push_back(to_value(item));
    return jinja::list(std::move(items));
  }
  if (json.is_null()) return {};
  jinja::Dict entries;
  for (const auto& entry : json.items()) entries.set(message_text(entry.key()), to_value(entry.value()));
  return jinja::dict(std::move(entries));
}

/// As in transformers, reasoning under any of its names is also found under the two that templates read.
inline jinja::Dict with_reasoning_aliases(jinja::Dict fields) {
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    const jinja::Value* reasoning = fields.find(jinja::own(name));
    if (reasoning == nullptr) continue;
    jinja::Dict aliased;
    aliased.set(jinja::own("thinking"), *reasoning);
    for (const auto& [key, value] : fields.entries()) aliased.set(key, value);
    aliased.set(jinja::own("reasoning_content"), *reasoning);
    return aliased;
  }
  return fields;
}

/// As in transformers, a field that is null is left out.
inline jinja::Value to_value(const Message& given) {
  require_utf8(given.role);
  require_utf8(given.content);
  const OrderedJson fields = parse_object(given.fields, "its fields");
  OrderedJson all = OrderedJson::object();
  if (!fields.contains("role")) all = {{"role", ""}, {"content", ""}};  // so that they come first
  for (const auto& field : fields.items()) all[field.key()] = field.value();
  if (!all.contains("content") || all["content"].is_string()) all["content"] = given.content;
  all["role"] = given.role;

  jinja::Dict entries;
  for (const auto& field : all.items()) {
    if (field.value().is_null()) continue;
    entries.set(message_text(field.key()), field.key() == "role" ? setting_text(given.role) : to_value(field.value()));
  }
  return jinja::dict(with_reasoning_aliases(std::move(entries)));
}

inline jinja::Value to_value(const std::vector<Message>& messages) {
  if (messages.empty()) throw ArgumentError("there are no messages; give at least one");
  jinja::List items;
  try {
    for (const Message& each : messages) items.push_back(to_value(each));
    return jinja::list(items);
  } catch (const Error& error) {
    const std::string which = items.size() < messages.size() ? message("message ", items.size() + 1) : "the messages";
    throw ArgumentError(message("in ", which, ", ", error.what()));
  }
}

/// One of `TemplateOptions::arguments`. A variable such as `eos_token` is there to be a marker.
inline jinja::Value argument_value(const std::string& name, const OrderedJson& json) {
  if (!json.is_string()) return to_value(json);
  const auto& text = json.get_ref<const std::string&>();
  return ends_with(name, "_token") ? jinja::own(text) : setting_text(text);
}

}  // namespace microgpt::detail::chat
