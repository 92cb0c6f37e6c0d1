#include "drafted.hpp"

#include <algorithm>
#include <iomanip>

#include "common/drivers.hpp"
#include "common/timing.hpp"
#include "microgpt_cuda/grammars.hpp"
#include "microgpt_cuda/io/chat_template.hpp"
#include "microgpt_cuda/io/load.hpp"

namespace bench {
namespace {

using namespace microgpt;

constexpr int longest_answer = 128;
constexpr int loop_length = 12;  // an answer loops where so many tokens in a row have come before in it

/// A question, and its answer with drafts off.
struct Exchange {
  std::vector<int> prompt;
  std::vector<int> answer;
  Options options;
};

int tokens_before_loop(const std::vector<int>& answer) {
  for (auto start = answer.begin(); answer.end() - start >= loop_length; ++start) {
    if (std::search(answer.begin(), answer.end(), start, start + loop_length) < start)
      return static_cast<int>(start - answer.begin());
  }
  return longest_answer;
}

/// Throws unless `sample` is an object with all of the schema's properties.
void check_object(const Sample& sample, const std::string& schema) {
  const Json object = Json::parse(sample.reply(), nullptr, /*allow_exceptions=*/false);
  if (!object.is_object() || object.size() != Json::parse(schema).at("properties").size())
    throw Error("an answer does not conform: " + detail::quote(sample.reply()));
}

std::vector<Exchange> answer_plainly(Engine& engine, const std::vector<std::string>& questions,
                                     const std::string& schema) {
  const ChatTemplate chat_template = read_chat_template(engine.model());
  Options options{1, 0, longest_answer, {schema.empty() ? 0 : 0.7F}};
  options.draft = 0;
  if (!schema.empty()) options.constraint = Grammars(engine.model()).json_schema(schema);
  std::vector<Exchange> exchanges;
  for (const std::string& question : questions) {
    const std::vector<int> prompt = chat_template.ids({{"user", question}});
    options.first_sample = exchanges.size();
    const Sample sample = engine.generate(prompt, options).at(0);
    if (!schema.empty() && sample.finish == Finish::end) check_object(sample, schema);
    Exchange& exchange = exchanges.emplace_back(Exchange{prompt, sample.tokens, options});
    const int most_tokens = tokens_before_loop(sample.tokens);
    exchange.options.max_tokens = most_tokens;
    exchange.answer.resize(std::min<std::size_t>(sample.tokens.size(), most_tokens));
  }
  return exchanges;
}

/// Of the tokens after each answer's first.
struct Decoded {
  programs::Timing timing;
  std::uint64_t guessed = 0;

  double tokens_a_step() const {
    return static_cast<double>(timing.tokens) / static_cast<double>(timing.tokens - guessed);
  }
};

/// Asks each question once. Throws unless the answers are the same.
Decoded answer_again(Engine& engine, const std::vector<Exchange>& exchanges, std::optional<int> draft) {
  Decoded decoded;
  for (const Exchange& exchange : exchanges) {
    std::optional<programs::Stopwatch> since_first_token;
    const auto on_token = [&](const Token& /*token*/) {
      if (!since_first_token) since_first_token.emplace();
      return true;
    };
    Options options = exchange.options;
    options.draft = draft;
    const Sample sample = engine.stream(exchange.prompt, options, on_token).at(0);
    if (!since_first_token || sample.tokens != exchange.answer)
      throw Error("an answer is not the first one with drafts off: " + detail::quote(sample.reply()));
    decoded.timing.seconds += since_first_token->seconds();
    decoded.timing.tokens += sample.drawn() - 1;
    decoded.guessed += sample.guessed;
  }
  return decoded;
}

}  // namespace

Measurement measure_drafted(const DraftedWorkload& workload) {
  const Model model = load(workload.folder);
  Engine plain{model, programs::driver_named(workload.driver)};
  const std::vector<Exchange> earlier = answer_plainly(plain, workload.earlier_questions, "");
  const std::vector<Exchange> timed = answer_plainly(plain, workload.questions, workload.schema);

  Measurement measurement;
  std::vector<double> rates_off;
  std::vector<double> tokens_a_step;
  std::uint64_t tokens = 0;
  for (int repeat = 0; repeat < timed_runs; ++repeat) {
    rates_off.push_back(answer_again(plain, timed, 0).timing.rate());
    // An engine remembers its answers, so each run has a new one. The earlier questions warm it up.
    Engine engine{model, programs::driver_named(workload.driver)};
    answer_again(engine, earlier, std::nullopt);
    const Decoded decoded = answer_again(engine, timed, std::nullopt);
    measurement.samples.push_back(decoded.timing.rate());
    tokens_a_step.push_back(decoded.tokens_a_step());
    tokens = decoded.timing.tokens;
  }
  measurement.detail = detail::message(std::fixed, std::setprecision(2), median(tokens_a_step),
                                       " tokens a step; ", std::setprecision(0), median(rates_off),
                                       " with drafts off; ", tokens, " tokens of ", timed.size(), " answers");
  measurement.more = {{"tokens_a_step", median(tokens_a_step)},
                      {"drafts_off", median(rates_off)},
                      {"answers", timed.size()},
                      {"tokens", tokens}};
  return measurement;
}

}  // namespace bench
