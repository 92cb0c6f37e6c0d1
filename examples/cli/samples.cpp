// What `generate` and `chat` say of a sample.
#include <charconv>
#include <iterator>
#include <nlohmann/json.hpp>

#include "cli/commands.hpp"

namespace cli {
namespace {

using Json = nlohmann::ordered_json;

/// A float as its shortest text, which widening it to JSON's double would not give.
Json shortest(float value) {
  char digits[24];
  double widened = value;
  std::from_chars(digits, std::to_chars(digits, std::end(digits), value).ptr, widened);
  return widened;
}

Json logprobs_json(const std::vector<microgpt::TokenLogprobs>& list) {
  Json entries = Json::array();
  for (const auto& [token, logprob, top] : list) {
    Json best = Json::array();
    for (const microgpt::Logprob& each : top)
      best.push_back({{"token", each.token}, {"logprob", shortest(each.logprob)}});
    entries.push_back({{"token", token}, {"logprob", shortest(logprob)}, {"top", std::move(best)}});
  }
  return entries;
}

}  // namespace

std::string to_json(const microgpt::Sample& sample, const microgpt::Options& options) {
  Json line{{"text", sample.text},
            {"tokens", sample.tokens},
            {"finish", name(sample.finish)},
            {"reply", sample.reply()}};
  if (options.heal) line["healed"] = sample.healed;
  if (options.draft) line["guessed"] = sample.guessed;
  if (options.logprobs) line["logprobs"] = logprobs_json(sample.logprobs);
  if (options.prompt_logprobs) line["prompt_logprobs"] = logprobs_json(sample.prompt_logprobs);
  return line.dump();
}

const char* explain(microgpt::Finish finish) {
  switch (finish) {
    case microgpt::Finish::end:
      return "stopped at an end token";
    case microgpt::Finish::stop:
      return "stopped at a stop string";
    case microgpt::Finish::length:
      return "stopped at the token limit (--max-tokens)";
    case microgpt::Finish::context:
      return "stopped at the end of the context";
    case microgpt::Finish::cancelled:
      break;
  }
  return "cancelled";
}

}  // namespace cli
