// The definitions of what io/chat_template.hpp declares.
#pragma once

#include <ctime>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/chat/variables.hpp"
#include "microgpt_cuda/io/chat_template.hpp"
#include "microgpt_cuda/model/jinja/template.hpp"

namespace microgpt::detail::chat {

/// All but the messages.
inline jinja::Variables variables_for(const Model& model, const std::string& arguments) {
  std::map<std::string, std::string> tokens = model.special_tokens;
  tokens.emplace("bos_token", model.tokenizer.special_text(model.config.start_token).value_or(""));
  tokens.emplace("eos_token", model.tokenizer.special_text(model.config.end_token).value_or(""));
  jinja::Variables variables{{"tools", {}}, {"documents", {}}};
  for (const auto& [name, text] : tokens) {
    if (!text.empty()) variables[name] = jinja::own(text);
  }
  const OrderedJson given = parse_object(arguments, "the template's arguments");
  if (given.contains("messages"))
    throw ArgumentError("the template's arguments hold 'messages'; give those apart");
  if (given.contains("continue_final_message") && given["continue_final_message"] != false)
    throw ArgumentError("the template's argument 'continue_final_message' is not implemented");
  for (const auto& each : given.items()) variables[each.key()] = argument_value(each.key(), each.value());
  for (const char* name : {"tools", "documents"}) {
    if (!variables[name].is(jinja::Kind::none) && !variables[name].is(jinja::Kind::list))
      throw ArgumentError("the template's argument " + quote(name) + " must be a JSON array");
  }
  return variables;
}

inline const std::string& choose_source(const Model& model, bool has_tools) {
  const auto for_tools = model.named_chat_templates.find("tool_use");
  if (has_tools && for_tools != model.named_chat_templates.end()) return for_tools->second;
  if (!model.chat_template.empty()) return model.chat_template;
  throw ArgumentError(message("the model has no ", model.named_chat_templates.empty() ? "" : "default ",
                              "chat template; use one that was tuned for chat, or give TemplateOptions::source"));
}

inline Render renderer(const Model& model, const TemplateOptions& options, std::size_t work = jinja::max_work) {
  const jinja::Variables shared = variables_for(model, options.arguments);
  const bool has_tools = shared.at("tools").is(jinja::Kind::list);
  const auto parsed = std::make_shared<const jinja::Template>(options.source ? *options.source : choose_source(model, has_tools));
  // One time for all turns, since a prompt that changed with the clock would lose its KV cache.
  const std::time_t now = options.now.value_or(std::time(nullptr));
  return [=](const std::vector<Message>& messages, bool opens_answer) {
    jinja::Variables variables = shared;
    variables["messages"] = to_value(messages);
    variables.emplace("add_generation_prompt", jinja::boolean(opens_answer));
    const jinja::Text text = parsed->render(std::move(variables), now, work);
    return Rendered{std::string(text.bytes()), text.message_ranges()};
  };
}

inline Message read_message(OrderedJson json, std::size_t number) {
  if (!json.is_object() || !json["role"].is_string())
    throw ArgumentError(message("message ", number, " must be a JSON object with a string as its 'role'"));
  const OrderedJson content = json["content"];  // which adds a null if there is none
  if (!content.is_string() && !content.is_array() && !content.is_null())
    throw ArgumentError(message("the 'content' of message ", number, " must be a string, an array or null"));
  if (content.is_string()) json["content"] = "";  // only its place among the fields is needed there
  return {json["role"].get<std::string>(), content.is_string() ? content.get<std::string>() : "", json.dump()};
}

}  // namespace microgpt::detail::chat

namespace microgpt {

inline ChatTemplate read_chat_template(const Model& model, const TemplateOptions& options) {
  return {detail::chat::renderer(model, options), model.tokenizer};
}

inline std::vector<Message> parse_messages(std::string_view json) {
  const detail::chat::OrderedJson all = detail::chat::parse_ordered(json, "the messages");
  if (!all.is_array())
    throw ArgumentError(R"(the messages must be a JSON array, such as [{"role": "user", "content": "Hello"}])");
  std::vector<Message> messages;
  for (const auto& each : all) messages.push_back(detail::chat::read_message(each, messages.size() + 1));
  return messages;
}

}  // namespace microgpt
