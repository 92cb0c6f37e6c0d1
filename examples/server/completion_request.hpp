// The parameters of /v1/completions.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/request.hpp"

namespace server {

inline GivenPrompt read_prompt(const Json& given, const microgpt::Model& model) {
  std::optional<std::string> text;
  std::vector<int> ids;
  if (given.is_string()) {
    text = given.get<std::string>();
  } else if (given.is_array() &&
             std::all_of(given.begin(), given.end(), std::mem_fn(&Json::is_number_integer))) {
    for (const Json& id : given) ids.push_back(number_in(id, "prompt", 0, model.config.vocabulary - 1));
  } else {
    refuse("prompt", "must be a string, an array of ids, or an array of either");
  }
  const microgpt::Prompt prompt = text ? microgpt::Prompt(*text) : microgpt::Prompt(ids);
  return {blaming("prompt", [&] { return prompt.ids(model); }), text};
}

inline Request read_completion(const Json& body, Service& service) {
  Fields fields(body);
  Request request = read_common(fields, service);
  const int max_tokens = fields.number("max_tokens", 0).value_or(16);
  request.draws = max_tokens > 0;
  request.options.max_tokens = std::max(max_tokens, 1);
  request.echoes = fields.flag("echo");
  request.options.logprobs = fields.number("logprobs", 0, limits::top_logprobs);
  request.options.prompt_logprobs = request.echoes && request.options.logprobs;
  fields.only("best_of", request.options.samples);
  fields.only("suffix", "");
  const Json& given = fields.required("prompt");
  fields.refuse_the_rest();

  if (!given.is_array() || given.empty() || given[0].is_number()) {
    request.prompts.push_back(read_prompt(given, service.model()));
  } else if (const auto choices = given.size() * request.options.samples;
             choices > static_cast<std::size_t>(service.max_choices())) {
    refuse("prompt", "and n ask for ", choices, " choices, and the limit is ", service.max_choices());
  } else {
    for (const Json& each : given) request.prompts.push_back(read_prompt(each, service.model()));
  }
  require_modest(request, service.model());
  return request;
}

}  // namespace server
