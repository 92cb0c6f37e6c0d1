// The tools that a request offers the model, and its calls of them.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "microgpt_cuda/model/strings.hpp"
#include "server/fields.hpp"

namespace server {

struct Tools {
  Json offered = Json::array();     ///< as the template gets them; none if the model may not call any
  std::optional<Json> forced = {};  ///< the schema of the call, if the model must make one
};

/// Mends a schema's references for its new place inside another.
inline void move_references(Json& schema, const std::string& place) {
  if (!schema.is_structured()) return;
  for (const auto& [key, value] : schema.items()) {
    if (key == "$ref" && value.is_string() && microgpt::detail::starts_with(value.get<std::string>(), "#"))
      value = place + value.get<std::string>().substr(1);
    move_references(value, place);
  }
}

/// By JSON Schema's rules, an object that names no property may have any. Of a function, nobody means that.
inline bool takes_no_arguments(const Json& parameters) {
  if (!parameters.is_object()) return false;
  const bool names_none = parameters.contains("properties") && parameters["properties"].empty();
  return parameters.empty() || (names_none && parameters.value("additionalProperties", Json(false)) == false);
}

/// The schema of a call of any of `functions`.
inline Json call_schema(std::vector<Fields>& functions) {
  Json schema{{"anyOf", Json::array()}, {"$defs", Json::object()}};
  for (Fields& function : functions) {
    const std::string definition = message("tool", schema["anyOf"].size());
    const Json* given = function.any("parameters");
    Json parameters =
        given == nullptr || takes_no_arguments(*given) ? Json{{"const", Json::object()}} : *given;
    move_references(parameters, "#/$defs/" + definition);
    schema["$defs"][definition] = std::move(parameters);
    const Json properties{{"name", {{"const", function.text("name")}}},
                          {"arguments", {{"$ref", "#/$defs/" + definition}}}};
    schema["anyOf"].push_back(
        {{"type", "object"}, {"properties", properties}, {"required", Json::array({"name", "arguments"})}});
  }
  return schema;
}

/// The `function` of a tool, a call or a choice.
inline Fields function_of(Fields& holder) {
  holder.only("type", "function");
  Fields function(holder.required("function"), holder.name("function"));
  function.text("name");
  return function;
}

inline Tools read_tools(Fields& fields) {
  Tools tools;
  const Json* given = fields.any("tool_choice");
  const Json choice = given == nullptr ? Json("auto") : *given;
  std::optional<std::string> named;
  if (choice.is_object()) {
    Fields holder(choice, "tool_choice");
    named = function_of(holder).text("name");
  } else if (choice != "auto" && choice != "none" && choice != "required") {
    refuse("tool_choice", "must be auto, none, required or an object that names a function");
  }

  std::vector<Fields> callable;
  for (Fields& tool : fields.objects("tools")) {
    Fields function = function_of(tool);
    if (function.flag("strict") && choice == "auto")
      refuse(function.name("strict"),
             "is implemented only where tool_choice is required or names a function");
    if (choice != "none") tools.offered.push_back(tool.whole());
    if (!named || function.text("name") == *named) callable.push_back(function);
  }
  if (choice == "auto" || choice == "none") return tools;
  if (callable.empty()) refuse("tool_choice", "asks for a function that 'tools' does not have");
  tools.forced = call_schema(callable);
  return tools;
}

/// The `function` of a reply's call, if what the model wrote is one.
inline std::optional<Json> parse_call(const std::string& written) try {
  const Json call = parse_object(written, "the call");
  Fields fields(call);
  const Json* arguments = fields.any("arguments");
  Json function{{"name", fields.text("name")}, {"arguments", "{}"}};
  if (arguments == nullptr) fields.refuse_the_rest();  // they would be lost
  if (arguments != nullptr)
    function["arguments"] = arguments->is_string() ? *arguments : Json(to_text(*arguments));
  return function;
} catch (const HttpError&) {
  return std::nullopt;
}

}  // namespace server
