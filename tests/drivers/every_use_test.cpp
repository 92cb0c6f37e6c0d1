// Choosing among labels, and token healing. Each test program runs these on its own drivers.
#include <cmath>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/every_driver.hpp"
#include "support/fixtures.hpp"

using namespace microgpt;
using Ids = std::vector<int>;

TEST_CASE("a label's probability is that of its whole text, and its share is of all the labels") {
  const Model model = test::folder_fixture(GENERATE("gpt2", "llama")).model;
  const std::string prompt = test::is_thorough() ? "a cat sat on the mat, and a cat. 12 cats." : "a cat.";
  const std::vector<std::string> labels{"a", "caf", "cafe", "sore"};
  Engine reference{model, cpu_driver};
  std::vector<double> expected;
  double total = 0;
  for (const std::string& label : labels) {
    const std::vector<Score> scores = reference.score(std::vector{prompt + label, prompt});
    total += std::exp(expected.emplace_back(scores[0].log_probability - scores[1].log_probability));
  }
  test::on_every_driver(model, [&](Engine& engine) {
    const std::vector<Choice> choices = engine.choose(prompt, labels);
    REQUIRE(choices.size() == labels.size());
    for (std::size_t i = 0; i < labels.size(); ++i) {
      CHECK(choices[i].text == labels[i]);
      CHECK(std::abs(choices[i].log_probability - expected[i]) < 2e-4);
      CHECK(std::abs(choices[i].probability - std::exp(expected[i]) / total) < 2e-4);
    }
  });
}

TEST_CASE("healing draws the best token that starts with the last one's text, and then goes on freely") {
  Model model = test::folder_fixture("gpt2").model;
  model.config.end_token = -1;
  Engine reference{model, cpu_driver};
  Ids ids = model.tokenizer.encode("xy");
  const Matrix logits = reference.logits(ids);
  int best = no_token;
  for (const char* token : {"a", "at", "af", "an"}) {
    const int id = model.tokenizer.encode(token).at(0);
    if (best == no_token || logits.row(1)[id] > logits.row(1)[best]) best = id;
  }
  ids.push_back(best);
  Options options{2, 0, test::effort(2, 20), {0}};
  Ids expected = reference.generate(ids, options).at(0).tokens;
  expected.insert(expected.begin(), best);
  expected.pop_back();
  options.heal = true;
  test::on_every_driver(model, [&](Engine& engine) {
    CHECK(test::tokens_of(engine.generate("xya", options)) == std::vector{expected, expected});
  });
}
