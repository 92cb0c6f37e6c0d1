#include <cmath>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"

namespace cli {

void score(const Arguments& arguments) {
  using microgpt::detail::message;
  microgpt::Engine engine = make_engine(arguments);
  const std::vector<std::string> lines = read_lines(
      arguments.lines.value_or("-"), [&](const microgpt::Prompt& line) { line.scored_ids(engine.model()); });
  const std::vector<microgpt::Score> scores = engine.score(lines, arguments.options.streams);

  std::uint64_t tokens = 0;
  double nats = 0;
  auto entries = nlohmann::ordered_json::array();
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const auto [log_probability, count] = scores[i];
    tokens += count;
    nats -= log_probability;
    if (arguments.json) {
      entries.push_back({{"text", lines[i]}, {"tokens", count}, {"log_probability", log_probability}});
    } else {
      print(message(std::fixed, std::setprecision(4), log_probability, '\t', lines[i], '\n'));
    }
  }
  const double nll = nats / static_cast<double>(tokens);
  if (arguments.json) {
    print(nlohmann::ordered_json{
              {"tokens", tokens}, {"nll", nll}, {"perplexity", std::exp(nll)}, {"lines", entries}}
              .dump() +
          "\n");
  } else {
    print(message(lines.size(), " lines, ", tokens, " tokens, ", std::fixed, std::setprecision(4), nll,
                  " nats a token, perplexity ", std::exp(nll), '\n'));
  }
  flush();
  report_assumptions(engine.model());
  std::cerr << describe(engine.info()) << '\n';
}

}  // namespace cli
