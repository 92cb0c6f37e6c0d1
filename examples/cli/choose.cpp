#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"

namespace cli {

void choose(const Arguments& arguments) {
  microgpt::Model model = read_model(arguments);
  const std::vector<int> prompt = read_prompt(arguments, model);
  std::vector<std::string> labels;
  labels.reserve(arguments.choices.size());
  for (const std::string& choice : arguments.choices) labels.push_back(spelled_for(model, choice));
  microgpt::Engine engine = make_engine(arguments, std::move(model));
  const std::vector<microgpt::Choice> choices = engine.choose(prompt, labels);
  report_notices(arguments, engine.model());

  auto entries = nlohmann::ordered_json::array();
  std::string lines;
  for (std::size_t i = 0; i < choices.size(); ++i) {
    const std::string& text = arguments.choices[i];
    const double probability = choices[i].probability;
    entries.push_back({{"text", text}, {"probability", probability}});
    lines += microgpt::detail::message(std::fixed, std::setprecision(4), probability, '\t', text, '\n');
  }
  print(arguments.json ? entries.dump() + "\n" : lines);
  flush();
  std::cerr << describe(engine.info()) << '\n';
}

}  // namespace cli
