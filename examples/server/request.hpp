// A checked request, and the parameters that /v1/completions and /v1/chat/completions share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "microgpt_cuda/answer.hpp"
#include "microgpt_cuda/overrides.hpp"
#include "server/service.hpp"

namespace server {

struct GivenPrompt {
  std::vector<int> ids;
  std::optional<std::string> text = {};  ///< unless it came as ids or messages
};

/// A request that has been checked. Each prompt gets `options.samples` choices.
struct Request {
  std::vector<GivenPrompt> prompts;
  microgpt::Options options;
  bool is_chat = false;
  bool streams = false;
  bool streams_usage = false;
  bool echoes = false;
  bool calls_in_parallel = true;
  bool draws = true;  ///< false for a `max_tokens` of 0, with which a prompt is only scored
  std::optional<microgpt::AnswerReader> answer_reader = {};  ///< as each choice starts, if it is split up
};

inline std::vector<std::string> read_stops(Fields& fields) {
  const Json* given = fields.any("stop");
  if (given == nullptr) return {};
  std::vector<std::string> stops;
  for (const Json& stop : given->is_array() ? *given : Json::array({*given})) {
    if (!stop.is_string()) refuse("stop", "must be a string or an array of strings");
    stops.push_back(stop.get<std::string>());
    if (stops.size() > limits::stops) refuse("stop", "has more than ", limits::stops, " strings");
    if (stops.back().empty() || stops.back().size() > limits::stop_bytes)
      refuse("stop", "must have strings of 1 to ", limits::stop_bytes, " bytes");
  }
  return stops;
}

inline std::map<int, float> read_logit_bias(Fields& fields, int vocabulary) {
  std::map<int, float> biases;
  const std::optional<Fields> given = fields.object("logit_bias");
  if (!given) return biases;
  for (const auto& [key, bias] : given->whole().items()) {
    const std::size_t id = microgpt::detail::id_in(key).value_or(vocabulary);
    if (id >= static_cast<std::size_t>(vocabulary))
      refuse("logit_bias", "must have ids from 0 to ", vocabulary - 1, " as its keys");
    biases[static_cast<int>(id)] = number_in(bias, given->name(key), -100.F, 100.F);
  }
  return biases;
}

/// Null for plain text.
inline std::shared_ptr<const microgpt::Constraint> read_response_format(Fields& fields, Service& service) {
  std::optional<Fields> format = fields.object("response_format");
  if (!format) return nullptr;
  const std::string type = format->text("type");
  Json schema{{"type", "object"}};
  if (type == "json_schema") {
    schema = Fields(format->required("json_schema"), format->name("json_schema")).required("schema");
  } else if (type != "text" && type != "json_object") {
    refuse("response_format.type", "must be text, json_object or json_schema");
  }
  format->refuse_the_rest();
  if (type == "text") return nullptr;
  return blaming("response_format", [&] { return service.grammars->json_schema(to_text(schema)); });
}

/// The sampler options for which the server has a range of its own: OpenAI's, and for the repetition penalty
/// one that cannot overflow a logit.
inline microgpt::Overrides read_narrowed_options(Fields& fields) {
  microgpt::Overrides given;
  given.temperature = fields.number("temperature", 0.F, 2.F);
  given.presence_penalty = fields.number("presence_penalty", -2.F, 2.F);
  given.frequency_penalty = fields.number("frequency_penalty", -2.F, 2.F);
  given.repetition_penalty = fields.number("repetition_penalty", 0.125F, 8.F);
  if (const auto top_k = fields.number("top_k", -1)) given.top_k = std::max(*top_k, 0);  // -1 is vLLM's "off"
  return given;
}

/// Those and all the others. The library checks each as it is read, so that a refusal can name its field.
inline microgpt::Overrides read_sampler_options(Fields& fields) {
  microgpt::Overrides given = read_narrowed_options(fields);
  microgpt::Options so_far;
  microgpt::detail::for_each_sampler_option([&](auto option) {
    auto& value = given.*option.given;
    if (!value) value = fields.number<typename decltype(option)::Value>(option.name);
    if (!value) return;
    option.set(so_far, *value);
    blaming(option.name, [&] { validate(so_far); });
  });
  return given;
}

/// All but the prompts, the token limit and the log-probabilities.
inline Request read_common(Fields& fields, Service& service) {
  const microgpt::Model& model = service.model();
  microgpt::Overrides given = read_sampler_options(fields);
  if (!given.temperature && model.defaults.sampling.temperature == 0) given.temperature = 1;  // as at OpenAI
  given.samples = fields.number("n", 1, service.max_choices()).value_or(1);
  given.seed = fields.number<std::int64_t>("seed");

  Request request{{}, options_with(model, given)};
  microgpt::Options& options = request.options;
  options.logit_bias = read_logit_bias(fields, model.config.vocabulary);
  options.stop = read_stops(fields);
  options.constraint = read_response_format(fields, service);
  options.reuse_prefix = service.settings.reuse_prefix;
  options.draft = service.settings.draft;

  request.streams = fields.flag("stream");
  if (std::optional<Fields> stream_options = fields.object("stream_options"))
    request.streams_usage = stream_options->flag("include_usage");
  fields.ignore({"model", "user"});
  return request;
}

/// Refuses a request whose reply could take too much memory.
inline void require_modest(const Request& request, const microgpt::Model& model) {
  const microgpt::Options& options = request.options;
  if (!options.logprobs) return;
  const microgpt::detail::Bounds bounds{options.max_tokens.value_or(1), model.config.context};
  std::int64_t tokens = 0;
  for (const GivenPrompt& prompt : request.prompts) {
    const auto length = static_cast<int>(prompt.ids.size());
    tokens += bounds.most_drawn(length) + (request.echoes ? length : 0);
  }
  const std::int64_t entries = tokens * static_cast<int>(options.samples) * (*options.logprobs + 1);
  if (entries <= limits::logprobs) return;
  refuse("logprobs", "could give ", entries, " values, and the limit is ", limits::logprobs,
         "; lower max_tokens or n");
}

}  // namespace server
