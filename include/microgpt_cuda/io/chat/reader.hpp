// The definitions of what io/chat_template.hpp declares.
#pragma once

#include <ctime>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/chat/messages.hpp"
#include "microgpt_cuda/io/chat_template.hpp"
#include "microgpt_cuda/model/jinja/template.hpp"

namespace microgpt::detail::chat {

/// One of `TemplateOptions::arguments`. A variable such as `eos_token` is there to be a marker.
inline jinja::Value argument_value(const std::string& name, const jinja::Value& given) {
  if (name == "messages") throw ArgumentError("the template's arguments hold 'messages'; give those apart");
  if (name == "continue_final_message" && is_true(given))
    throw ArgumentError("the template's argument 'continue_final_message' is not implemented");
  if (!given.is(jinja::Kind::string)) return given;
  return ends_with(name, "_token") ? jinja::own(given.text().bytes()) : setting_text(given.text().bytes());
}

/// All but the messages.
inline jinja::Variables variables_for(const Model& model, const std::string& arguments) {
  std::map<std::string, std::string> tokens = model.special_tokens;
  tokens.emplace("bos_token", model.tokenizer.special_text(model.config.start_token).value_or(""));
  tokens.emplace("eos_token", model.tokenizer.special_text(model.config.end_token).value_or(""));
  jinja::Variables variables{{"tools", {}}, {"documents", {}}};
  for (const auto& [name, text] : tokens) {
    if (!text.empty()) variables[name] = jinja::own(text);
  }
  const jinja::Dict given = parse_object(arguments, "the template's arguments");
  for (const auto& [key, value] : given.entries()) {
    const std::string name(key.text().bytes());
    variables[name] = argument_value(name, value);
  }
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
  throw ArgumentError(
      message("the model has no ", model.named_chat_templates.empty() ? "" : "default ",
              "chat template; use one that was tuned for chat, or give TemplateOptions::source"));
}

inline Render renderer(const Model& model, const TemplateOptions& options,
                       std::size_t work = jinja::max_work) {
  const jinja::Variables shared = variables_for(model, options.arguments);
  const bool has_tools = shared.at("tools").is(jinja::Kind::list);
  const auto parsed = std::make_shared<const jinja::Template>(
      options.source ? *options.source : choose_source(model, has_tools));
  // One time for all turns, since a prompt that changed with the clock would lose its KV cache.
  const std::time_t now = options.now.value_or(std::time(nullptr));
  return [=](const std::vector<Message>& messages, bool opens_answer) {
    jinja::Variables variables = shared;
    variables["messages"] = to_value(messages);
    variables.emplace("add_generation_prompt", jinja::boolean(opens_answer));
    try {
      const jinja::Text text = parsed->render(std::move(variables), now, work);
      return Rendered{std::string(text.bytes()), text.message_ranges()};
    } catch (const jinja::UndefinedError& error) {
      blame_missing_content(messages, error);
      throw;
    }
  };
}

}  // namespace microgpt::detail::chat

namespace microgpt {

inline ChatTemplate read_chat_template(const Model& model, const TemplateOptions& options) {
  return detail::make_chat_template(detail::chat::renderer(model, options), model.tokenizer);
}

inline std::vector<Message> parse_messages(std::string_view json) {
  const detail::jinja::Value all = detail::chat::parse_value(json, "the messages");
  if (!all.is(detail::jinja::Kind::list))
    throw ArgumentError(
        R"(the messages must be a JSON array, such as [{"role": "user", "content": "Hello"}])");
  std::vector<Message> messages;
  for (const auto& each : all.as<detail::jinja::List>())
    messages.push_back(detail::chat::read_message(each, messages.size() + 1));
  return messages;
}

}  // namespace microgpt
