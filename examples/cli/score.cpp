#include <cmath>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"

namespace cli {
namespace {

using microgpt::detail::message;

/// What there is to score: a file's lines, or the windows of all of it.
struct Texts {
  std::vector<std::string> lines;
  std::vector<microgpt::Prompt> ids;
};

Texts read_texts(const Arguments& arguments, const microgpt::Model& model) {
  const std::string path = arguments.lines.value_or("-");
  if (arguments.whole) return {{}, read_windows(path, model)};
  Texts texts;
  read_lines(path, model, [&](const std::string& line) {
    texts.ids.emplace_back(noting_doubled_start(microgpt::Prompt(line).scored_ids(model), model));
    texts.lines.push_back(line);
  });
  return texts;
}

std::string count_of(std::uint64_t count, const char* noun) {
  return message(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace

void score(const Arguments& arguments) {
  microgpt::Model model = read_model(arguments);
  Texts texts = read_texts(arguments, model);
  microgpt::Engine engine = make_engine(arguments, std::move(model));
  report_notices(arguments, engine.model());
  const std::vector<microgpt::Score> scores = engine.score(std::move(texts.ids), arguments.streams);

  std::uint64_t tokens = 0;
  double nats = 0;
  for (const auto& [log_probability, count] : scores) {
    tokens += count;
    nats -= log_probability;
  }
  auto entries = nlohmann::ordered_json::array();
  for (std::size_t i = 0; i < texts.lines.size(); ++i) {
    const auto [log_probability, count] = scores[i];
    if (arguments.json) {
      entries.push_back({{"text", texts.lines[i]}, {"tokens", count}, {"log_probability", log_probability}});
    } else {
      print(message(std::fixed, std::setprecision(4), log_probability, '\t', texts.lines[i], '\n'));
    }
  }
  const double nll = nats / static_cast<double>(tokens);  // NaN for no tokens, which JSON has as null
  if (arguments.json) {
    print(nlohmann::ordered_json{
              {"tokens", tokens}, {"nll", nll}, {"perplexity", std::exp(nll)}, {"lines", entries}}
              .dump() +
          "\n");
  } else {
    const std::string outcome = tokens == 0 ? "since a text's first token is not scored"
                                            : message(std::fixed, std::setprecision(4), nll,
                                                      " nats a token, perplexity ", std::exp(nll));
    print(message(count_of(scores.size(), arguments.whole ? "window" : "line"), ", ",
                  count_of(tokens, "token"), ", ", outcome, '\n'));
  }
  flush();
  std::cerr << describe(engine.info()) << '\n';
}

}  // namespace cli
