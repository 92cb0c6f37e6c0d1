// The parameters of /v1/chat/completions.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/chat.hpp"
#include "server/request.hpp"
#include "server/tools.hpp"

namespace server {

/// Templates expect one string.
inline std::string read_content(Fields& message) {
  const Json* content = message.any("content");
  if (content == nullptr) return "";
  if (!content->is_array()) return message.text("content");
  std::string text;
  for (Fields& part : message.objects("content")) {
    part.only("type", "text");
    text += (text.empty() ? "" : "\n") + part.text("text");
  }
  return text;
}

/// The protocol has a call's arguments as text, and templates expect an object.
inline Json read_calls(Fields& message) {
  Json calls = Json::array();
  for (Fields& call : message.objects("tool_calls")) {
    Fields function = function_of(call);
    calls.push_back(call.whole());
    if (function.required("arguments").is_object()) continue;
    const std::string arguments = function.text("arguments");
    calls.back()["function"]["arguments"] =
        parse_object(arguments.empty() ? "{}" : arguments, function.name("arguments"));
  }
  return calls;
}

inline std::vector<microgpt::Message> read_messages(Fields& fields) {
  fields.required("messages");
  std::vector<microgpt::Message> messages;
  for (Fields& each : fields.objects("messages")) {
    const std::string role = each.text("role");
    if (role != "system" && role != "developer" && role != "user" && role != "assistant" && role != "tool")
      refuse(each.name("role"), "must be system, developer, user, assistant or tool");
    if (role != "assistant") each.required("content");
    for (const char* key : {"audio", "function_call"}) each.only(key, nullptr);
    Json others = each.whole();
    for (const char* key : {"role", "content", "tool_calls"}) others.erase(key);
    if (Json calls = read_calls(each); !calls.empty()) others["tool_calls"] = std::move(calls);
    messages.push_back({role == "developer" ? "system" : role, read_content(each), to_text(others)});
  }
  return messages;
}

inline std::shared_ptr<const ChatForm> read_chat_form(Fields& fields, const Tools& tools, Service& service) {
  if (service.model().chat_template.empty() && !service.settings.chat_template.source)
    throw HttpError(400,
                    "the model has no chat template; use /v1/completions, or serve it with --chat-template");
  Json arguments = service.template_arguments;
  if (const std::optional<Fields> given = fields.object("chat_template_kwargs"))
    arguments.update(given->whole());
  if (arguments.contains("tools"))
    refuse("chat_template_kwargs.tools", "is implemented only as the request's own 'tools'");
  if (!tools.offered.empty()) arguments["tools"] = tools.offered;
  return blaming("chat_template_kwargs", [&] { return service.chat_form(to_text(arguments)); });
}

/// Gives `request` the prompt that `form` makes of `messages`, and the reader for its answers.
inline void open_answer(Request& request, const ChatForm& form,
                        const std::vector<microgpt::Message>& messages, const Tools& tools,
                        const microgpt::Model& model) {
  const bool has_tools = !tools.offered.empty();
  const std::string opening = tools.forced ? message(microgpt::detail::opens_call, '\n') : "";
  const std::string text = blaming("messages", [&] {
    auto rendered = microgpt::detail::render_prompt(form.chat_template, messages);
    microgpt::detail::require_short(rendered.text, model, "shorten them");
    std::vector<int> ids = microgpt::detail::encode_prompt(form.chat_template, rendered);
    for (const int id : microgpt::Prompt(opening).bare_ids(model)) ids.push_back(id);
    request.prompts.push_back({microgpt::Prompt(std::move(ids)).ids(model)});
    return std::move(rendered.text);
  });
  if (has_tools && !form.teaches_calls)
    refuse("tools", "is implemented only for chat templates that ask for JSON between <tool_call> markers");
  if (tools.forced || !request.options.constraint)
    request.answer_reader.emplace(model.tokenizer, text + opening, has_tools);
}

inline Request read_chat(const Json& body, Service& service) {
  const microgpt::Model& model = service.model();
  Fields fields(body);
  Request request = read_common(fields, service);
  request.is_chat = true;
  microgpt::Options& options = request.options;
  const int alternatives = fields.number("top_logprobs", 0, limits::top_logprobs).value_or(0);
  if (fields.flag("logprobs")) options.logprobs = alternatives;
  if (alternatives > 0 && !options.logprobs) refuse("top_logprobs", "needs logprobs to be true");
  const int reportable = limits::logprobs / ((alternatives + 1) * static_cast<int>(options.samples));
  const int max_tokens =
      fields.number("max_tokens", 1).value_or(options.logprobs ? reportable : model.config.context);
  options.max_tokens = fields.number("max_completion_tokens", 1).value_or(max_tokens);
  request.calls_in_parallel = fields.flag("parallel_tool_calls", true);

  const std::vector<microgpt::Message> messages = read_messages(fields);
  const Tools tools = read_tools(fields);
  const std::shared_ptr<const ChatForm> form = read_chat_form(fields, tools, service);
  fields.only("modalities", Json::array({"text"}));
  fields.ignore({"metadata", "prediction", "prompt_cache_key", "prompt_cache_retention", "safety_identifier",
                 "service_tier", "store"});
  fields.refuse_the_rest();

  if (!tools.offered.empty() && options.constraint)
    refuse("response_format", "is implemented only without tools, or with a tool_choice of none");
  if (tools.forced)
    options.constraint =
        blaming("tools", [&] { return service.grammars->json_schema(to_text(*tools.forced)); });
  options = for_answer(options, model, form->end_of_turn);
  open_answer(request, *form, messages, tools, model);
  require_modest(request, model);
  return request;
}

}  // namespace server
