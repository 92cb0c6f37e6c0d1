#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/run.hpp"

using Json = nlohmann::json;
using test::check_failed;
using test::run;

TEST_CASE("without a GPU the benchmark runs the CPU's row, and says what it left out") {
  const test::Scratch scratch;
  const test::Outcome outcome = run({"microgpt_bench", "micro.", "--json", scratch.path("results.json")});
  CHECK(outcome.status == 0);
  test::check_message(outcome.lines().at(outcome.lines().size() - 1), {"Left out", "micro.persistent"});
  const Json results = Json::parse(test::contents(scratch.path("results.json")));
  CHECK(results["gpu"] == "none");
  REQUIRE(results["rows"].size() == 1);
  const Json& row = results["rows"][0];
  CHECK(row["name"] == "micro.cpu");
  CHECK(row["unit"] == "tok/s");
  auto samples = row["samples"].get<std::vector<double>>();
  std::sort(samples.begin(), samples.end());
  CHECK(row["value"] == samples.at(2));
  check_failed(run({"microgpt_bench", "unheard-of"}), 2, {"'unheard-of'"});
  check_failed(run({"microgpt_bench", "--exact", "gpt2.graph", "gpt2."}), 2, {"'gpt2.'"});
  const test::Outcome named = run({"microgpt_bench", "--exact", "gpt2.persistent", "smollm2.drafted_open"});
  test::check_message(named.lines().back(), {"): gpt2.persistent smollm2.drafted_open"});
  check_failed(run({"microgpt_bench", "--json", "absent/results.json"}), 1, {"cannot write", "No such file"});
}
