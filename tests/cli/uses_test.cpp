// The command's choose, --heal and --draft, and their examples.
#include <algorithm>
#include <iomanip>
#include <nlohmann/json.hpp>

#include "cli/run.hpp"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/chat_folder.hpp"
#include "support/fixtures.hpp"

using Json = nlohmann::json;
using microgpt::detail::message;
using test::run;

namespace {

microgpt::Engine gpt2() { return {test::folder_fixture("gpt2").model, microgpt::cpu_driver}; }

}  // namespace

TEST_CASE("microgpt choose writes the library's shares, in the order given") {
  const auto choices = gpt2().choose("so", {" the", "[a,\"b\"]"});
  std::vector<std::string> words{"microgpt", "choose", test::folder_path("gpt2"), "--prompt", "so"};
  std::string lines;
  for (const microgpt::Choice& choice : choices) {
    words.insert(words.end(), {"--choice", choice.text});
    lines += message(std::fixed, std::setprecision(4), choice.probability, '\t', choice.text, '\n');
  }
  CHECK(run(words).output == lines);
  words.emplace_back("--json");
  const Json entries = Json::parse(run(words).output);
  REQUIRE(entries.size() == choices.size());
  for (std::size_t i = 0; i < choices.size(); ++i) {
    CHECK(entries[i]["text"] == choices[i].text);
    CHECK(std::abs(entries[i]["probability"].get<double>() / choices[i].probability - 1) < 1e-4);
  }
}

TEST_CASE("microgpt choose takes messages and the names model, and refuses what it cannot choose from") {
  const test::ChatFolder folder;
  CHECK(run({"microgpt", "choose", folder.path(), "--messages", "-", "--choice", "a"},
            R"([{"role": "user", "content": "One?"}])")
            .output == "1.0000\ta\n");
  CHECK(run({"microgpt", "choose", "--choice", "emma", "--choice", "qxzq"}).output ==
        "1.0000\temma\n0.0000\tqxzq\n");
  test::check_failed(run({"microgpt", "choose"}), 2, {"--choice"});
  test::check_failed(run({"microgpt", "choose", "--choice", "a", "--choice="}), 2, {"label 2", "no tokens"});
  test::check_failed(run({"microgpt", "choose", "--choice", "a", "--choice", "7"}), 2, {"label 2", "7"});
}

TEST_CASE("microgpt generate --draft keeps the text, and says how many tokens it gained") {
  const auto generate = [](const char* draft) {
    return run({"microgpt", "generate", test::folder_path("gpt2"), "--prompt-ids", "5,5,5", "--logit-bias",
                "5=1000", "--max-tokens", "9", "--json", "--draft", draft});
  };
  // The prompt's pass draws one token, and each later pass one more than it guesses.
  for (const auto& [draft, guessed] : {std::pair{"0", 0}, {"1", 4}, {"3", 6}, {"1000", 7}}) {
    const test::Outcome outcome = generate(draft);
    CHECK(Json::parse(outcome.output)["tokens"] == std::vector<int>(9, 5));
    CHECK(Json::parse(outcome.output)["guessed"] == guessed);
    CHECK((outcome.errors.find(message(guessed, " tokens from drafts")) == std::string::npos) ==
          (guessed == 0));
  }
  test::check_failed(generate("-1"), 2, {"-1", "0 (off) or more"});
}

TEST_CASE("microgpt generate --heal finishes the prompt's last word") {
  const Json sample = Json::parse(run({"microgpt", "generate", test::folder_path("gpt2"), "--prompt", "a ca",
                                       "--heal", "--max-tokens", "1", "--json"})
                                      .output);
  CHECK(sample ==
        Json{{"text", "a cat"}, {"tokens", {262}}, {"finish", "length"}, {"reply", "t"}, {"healed", 2}});
}

TEST_CASE("the example of routing names the likeliest label for each line") {
  std::string expected;
  for (const std::string line : {"a cat", "12"}) {
    const auto choices = gpt2().choose(line + "\nTopic:", {" sports", " politics", " science"});
    const auto best = std::max_element(choices.begin(), choices.end(), [](const auto& a, const auto& b) {
      return a.probability < b.probability;
    });
    expected += best->text;
  }
  std::string labels;
  for (const std::string& line : run({"microgpt_route", test::folder_path("gpt2")}, "a cat\n12\n").lines())
    labels += line.substr(line.find(' '));
  CHECK(labels == expected);
}

TEST_CASE("the example of completion finishes the word on each line") {
  const auto lines = run({"microgpt_complete", test::folder_path("gpt2")}, "a ca\na cat th\n").lines();
  REQUIRE(lines.size() == 2);
  CHECK(lines[0].substr(0, 6) == "a ca[t");
  CHECK(lines[1].substr(0, 10) == "a cat th[e");
}
