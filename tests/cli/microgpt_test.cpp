#include <nlohmann/json.hpp>

#include "cli/run.hpp"
#include "support/fixtures.hpp"

using Json = nlohmann::json;
using test::check_failed;
using test::run;

namespace {

std::string joined(const std::vector<int>& ids) {
  std::string text;
  for (const int id : ids) text += (text.empty() ? "" : ",") + std::to_string(id);
  return text;
}

}  // namespace

TEST_CASE("generate writes twenty names, says that the CPU ran, and reports a seed that repeats them") {
  const test::Outcome first = run({"microgpt", "generate"});
  CHECK(first.status == 0);
  CHECK(first.lines().size() == 20);
  CHECK(first.output.find_first_not_of("abcdefghijklmnopqrstuvwxyz\n") == std::string::npos);
  CHECK(first.errors.find("cpu driver (no GPU is available") != std::string::npos);
  const std::string seed = std::to_string(std::stoull(first.errors.substr(first.errors.find("seed ") + 5)));
  CHECK(run({"microgpt", "generate", "--seed", seed}).output == first.output);
  CHECK(run({"microgpt", "generate"}).output != first.output);
}

TEST_CASE("generate passes every sampling option on, and writes valid JSON for any character") {
  const test::Fixture fixture = test::fixture("odd");
  for (const auto& [prompt, options, samples] : fixture.generations) {
    using std::to_string;
    const auto& [temperature, top_k, top_p, seed] = options.sampling;
    const auto lines = run({"microgpt", "generate", fixture.model_path, "--json", "-n", "2", "--first-sample",
                            to_string(options.first_sample), "--prompt-ids", joined(prompt), "--temperature",
                            to_string(temperature), "--top-k", to_string(top_k), "--top-p", to_string(top_p),
                            "--seed", to_string(seed)})
                           .lines();
    REQUIRE(lines.size() == samples.size());
    for (std::size_t i = 0; i < lines.size(); ++i) {
      const auto& tokenizer = fixture.model.tokenizer;
      const Json expected{{"text", tokenizer.decode(prompt) + tokenizer.decode(samples[i])},
                          {"tokens", samples[i]},
                          {"finish", prompt.size() + samples[i].size() > 11 ? "context" : "end"}};
      CHECK(Json::parse(lines[i]) == expected);
    }
  }
}

TEST_CASE("the token limit and a shorter context each stop a sample, and say so") {
  const auto finish = [](const std::string& option) {
    const Json sample =
        Json::parse(run({"microgpt", "generate", "-n1", "--seed", "0", "--json", option, "2"}).output);
    CHECK(sample["tokens"].size() == 2);
    return sample["finish"].get<std::string>();
  };
  CHECK(finish("--max-tokens") == "length");
  CHECK(finish("--context") == "context");
}

TEST_CASE("logits writes one array for each position") {
  const test::Fixture fixture = test::fixture("names");
  const Json rows = Json::parse(run({"microgpt", "logits", "--prompt-ids", joined(fixture.tokens)}).output);
  REQUIRE(rows.size() == fixture.tokens.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    test::check_close(rows[i].get<std::vector<double>>(), fixture.tensor("logits").rows[i], 1e-4);
  }
}

TEST_CASE("a prompt means the same as text, as ids, in a file and on standard input") {
  const test::Scratch scratch;
  const std::string expected = run({"microgpt", "logits", "--prompt-ids", "26, 0, 13"}).output;
  CHECK(Json::parse(expected).size() == 3);
  CHECK(run({"microgpt", "logits", "--prompt", "an"}).output == expected);
  CHECK(run({"microgpt", "logits", "--prompt-file", "-"}, "an\n").output == expected);
  CHECK(run({"microgpt", "logits", "--prompt-file",
             scratch.write("p",
                           "\xEF\xBB\xBF"
                           "an\r\n")})
            .output == expected);
}

TEST_CASE("info gives the shape, the memory and the driver") {
  const std::string text = run({"microgpt", "info"}).output;
  for (const char* part : {"1 layer, width 16", "4192", "16768 bytes", "2048 bytes", "cpu driver"}) {
    CAPTURE(part, text);
    CHECK(text.find(part) != std::string::npos);
  }
}

TEST_CASE("a wrong call ends with status 2 and one line") {
  const auto check_wrong = [](std::vector<std::string> words, const std::vector<std::string>& parts) {
    words.insert(words.begin(), {"microgpt", "generate"});
    check_failed(run(words), 2, parts);
  };
  check_wrong({"--temperature", "-1"}, {"temperature is -1"});
  check_wrong({"--temperature", "0,5"}, {"--temperature", "'0,5'"});
  check_wrong({"-n", "-5"}, {"--samples", "'-5'"});
  check_wrong({"--seed", "18446744073709551616"}, {"--seed"});
  check_wrong({"--prompt-ids", "26,x"}, {"--prompt-ids", "'x'"});
  check_wrong({"--prompt", "a", "--prompt-ids", "1"}, {"excludes"});
  check_wrong({"--prompt", "a\nb"}, {"character 2"});
  check_wrong({"--context", "17"}, {"--context is 17"});
  check_wrong({"--driver", "tpu"}, {"tpu", "persistent"});
  check_wrong({"--driver", "cpu", "--kernel", "warp"}, {"--kernel"});
  check_wrong({"--dtype", "f16"}, {"f32"});
  check_wrong({"--unheard-of"}, {"--unheard-of"});
  check_failed(run({"microgpt"}), 2, {"command"});
}

TEST_CASE("a failure ends with status 1 and one line") {
  const test::Scratch scratch;
  const std::string cut =
      scratch.write("cut", test::contents(test::fixture("names").model_path).substr(0, 9000));
  check_failed(run({"microgpt", "generate", cut}), 1, {cut, "truncated"});
  check_failed(run({"microgpt", "info", "absent.safetensors"}), 1, {"absent.safetensors", "No such file"});
  check_failed(run({"microgpt", "logits", "--prompt-file", "absent"}), 1, {"'absent'"});
  check_failed(run({"microgpt", "generate"}, "", "/dev/full"), 1, {"cannot write", "No space"});
}

TEST_CASE("a GPU that is asked for and missing is an error, not a switch to the CPU") {
  for (const char* driver : {"naive", "graph", "persistent"}) {
    check_failed(run({"microgpt", "generate", "--driver", driver}), 1, {"no GPU", "cpu driver"});
  }
  check_failed(run({"microgpt", "generate", "--kernel", "folded"}), 1, {"no GPU"});
  check_failed(run({"microgpt", "generate", "--device", "0"}), 1, {"no GPU"});
}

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
}
