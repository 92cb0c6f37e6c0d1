// Messages from JSON, and as a template sees them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/chat/json_values.hpp"
#include "microgpt_cuda/model/chat_template.hpp"
#include "microgpt_cuda/model/jinja/printing.hpp"

namespace microgpt::detail::chat {

/// Templates make markers of roles and settings, as in '<|' + role + '|>'. So a bare word there is their own.
inline jinja::Value setting_text(std::string_view text) {
  constexpr std::string_view in_word = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
  return text.find_first_not_of(in_word) == std::string::npos ? jinja::own(text) : message_text(text);
}

/// None where there is no such field.
inline jinja::Value field_of(const jinja::Dict& fields, std::string_view name) {
  const jinja::Value* found = fields.find(jinja::own(name));
  return found == nullptr ? jinja::Value{} : *found;
}

inline Message read_message(const jinja::Value& object, std::size_t number) {
  using jinja::Kind;
  jinja::Dict fields = object.is(Kind::dict) ? object.as<jinja::Dict>() : jinja::Dict{};
  const jinja::Value role = field_of(fields, "role");
  const jinja::Value content = field_of(fields, "content");
  if (!role.is(Kind::string))
    throw ArgumentError(message("message ", number, " must be a JSON object with a string as its 'role'"));
  if (!content.is(Kind::string) && !content.is(Kind::list) && !content.is(Kind::none))
    throw ArgumentError(message("the 'content' of message ", number, " must be a string, an array or null"));
  const bool is_text = content.is(Kind::string);
  fields.set(jinja::own("content"), is_text ? jinja::own("") : content);  // a text keeps only its place there
  jinja::Text json;
  jinja::JsonWriter().write(jinja::dict(std::move(fields)), json);
  return {std::string(role.text().bytes()), std::string(is_text ? content.text().bytes() : ""),
          std::string(json.bytes())};
}

/// As in transformers, reasoning under any of its names is also found under the two that templates read.
inline jinja::Dict with_reasoning_aliases(jinja::Dict fields) {
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    const jinja::Value reasoning = field_of(fields, name);
    if (reasoning.is(jinja::Kind::none)) continue;
    jinja::Dict aliased;
    aliased.set(jinja::own("thinking"), reasoning);
    for (const auto& [key, value] : fields.entries()) aliased.set(key, value);
    aliased.set(jinja::own("reasoning_content"), reasoning);
    return aliased;
  }
  return fields;
}

/// As in transformers, a field that is null is left out.
inline jinja::Value to_value(const Message& given) {
  require_utf8(given.role);
  require_utf8(given.content);
  const jinja::Value role = jinja::own("role");
  const jinja::Value content = jinja::own("content");
  const jinja::Dict fields = parse_object(given.fields, "its fields");
  jinja::Dict all;
  if (fields.find(role) == nullptr) {  // these two come first, unless the fields give their places
    all.set(role, {});
    all.set(content, {});
  }
  for (const auto& [key, value] : fields.entries()) all.set(key, value);
  all.set(role, setting_text(given.role));
  const jinja::Value* other_content = fields.find(content);
  if (other_content == nullptr || other_content->is(jinja::Kind::string))
    all.set(content, message_text(given.content));

  jinja::Dict present;
  for (const auto& [key, value] : all.entries()) {
    if (!value.is(jinja::Kind::none)) present.set(key, value);
  }
  return jinja::dict(with_reasoning_aliases(std::move(present)));
}

inline jinja::Value to_value(const std::vector<Message>& messages) {
  if (messages.empty()) throw ArgumentError("there are no messages; give at least one");
  jinja::List items;
  try {
    for (const Message& each : messages) items.push_back(to_value(each));
    return jinja::list(items);
  } catch (const Error& error) {
    const std::string which =
        items.size() < messages.size() ? message("message ", items.size() + 1) : "the messages";
    throw ArgumentError(message("in ", which, ", ", error.what()));
  }
}

/// Many templates do without a message's content, so its absence is the caller's fault only once one trips
/// over it.
inline void blame_missing_content(const std::vector<Message>& messages, const jinja::UndefinedError& error) {
  if (error.name != "content") return;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    if (field_of(to_value(messages[i]).as<jinja::Dict>(), "content").is(jinja::Kind::none))
      throw ArgumentError(message("message ", i + 1, " has no 'content', which the chat template needs"));
  }
}

}  // namespace microgpt::detail::chat
