#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/run.hpp"
#include "microgpt_cuda/drivers/cpu.hpp"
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

TEST_CASE("generate passes on the temperature, top-k, top-p and seed, and writes any character as JSON") {
  const test::Fixture fixture = test::fixture("odd");
  for (const auto& [prompt, options, samples] : fixture.generations) {
    using std::to_string;
    const auto& [temperature, top_k, top_p, seed, min_p] = options.sampling;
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
                          {"finish", prompt.size() + samples[i].size() > 11 ? "context" : "end"},
                          {"reply", tokenizer.decode(samples[i])}};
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

TEST_CASE("shards of a job add up to the whole") {
  const auto names = [](const char* first, const char* count) {
    return run({"microgpt", "generate", "--seed", "5", "--first-sample", first, "-n", count}).output;
  };
  const std::string whole = names("0", "5");
  CHECK(std::count(whole.begin(), whole.end(), '\n') == 5);
  CHECK(names("0", "1") + names("1", "4") == whole);
}

TEST_CASE("a file of prompts gives a sample for each line") {
  const auto lines =
      run({"microgpt", "generate", "--prompts-file", "-", "--seed", "1"}, "ma\n\nzy\n").lines();
  REQUIRE(lines.size() == 2);
  CHECK(lines[1] + "\n" ==
        run({"microgpt", "generate", "--prompt", "zy", "--seed", "1", "--first-sample", "1", "-n1"}).output);
}

TEST_CASE("score gives the same for a file however it was saved") {
  const auto score = [](const std::string& text) {
    return run({"microgpt", "score", "--json", "--file", "-"}, text);
  };
  const Json result = Json::parse(score("anna\nbo\n").output);
  const auto scores = microgpt::Engine{test::fixture("names").model, microgpt::cpu_driver}.score(
      std::vector<std::string>{"anna", "bo"});
  const double nll = -(scores[0].log_probability + scores[1].log_probability) / 8;
  CHECK(result["tokens"] == 8);
  CHECK(result["lines"][1]["text"] == "bo");
  test::check_close<double, double>(
      {result["nll"], result["perplexity"], result["lines"][1]["log_probability"]},
      {nll, std::exp(nll), scores[1].log_probability}, 1e-5);
  using namespace std::string_literals;
  for (const std::string& text :
       {"\uFEFFanna\r\n\r\n bo"s, "anna\rbo\r"s, "\xFF\xFE"s + "a\0n\0n\0a\0\n\0b\0o\0"s}) {
    CHECK(score(text).output == score("anna\nbo\n").output);
  }
  CHECK(run({"microgpt", "score", "--file", "-"}, "anna\nbo\n").lines().size() == 3);
  CHECK(run({"microgpt", "score", "--file", "-"}, "bo").lines().at(1).find("1 line, 3 tokens, ") == 0);
  check_failed(score("a\0n\0"s), 1, {"UTF-16"});
  check_failed(score("anna\n\nbO\n"), 1, {"line 3", "character 2", "'O'"});
  check_failed(score(std::string(17, 'a')), 1, {"line 1", "context"});
  check_failed(run({"microgpt", "score", "--whole", "--file", "-"}, "bO"), 1, {"standard input", "'O'"});
  check_failed(score("\n"), 1, {"no text"});
}

TEST_CASE("convert writes what was assumed or given, and replaces no other kind of file") {
  const test::Scratch scratch;
  const std::string file = test::contents(test::fixture("names").model_path);
  const std::string raw = scratch.write("raw.bin", file.substr(file.size() - sizeof(float) * 4192));
  check_failed(run({"microgpt", "info", raw}), 1, {"--raw-order head-last"});

  const test::Outcome outcome =
      run({"microgpt", "convert", raw, scratch.path("out"), "--raw-order", "head-last", "--heads", "4"});
  CHECK(outcome.output.empty());
  CHECK(outcome.errors.find("activation relu (--activation)") != std::string::npos);
  CHECK(outcome.errors.find("heads") == std::string::npos);
  CHECK(run({"microgpt", "logits", scratch.path("out"), "--prompt", "an"}).output ==
        run({"microgpt", "logits", "--prompt", "an"}).output);

  CHECK(run({"microgpt", "convert", scratch.path("out"), scratch.path("out"), "--activation", "relu2"})
            .status == 0);
  CHECK(run({"microgpt", "info", scratch.path("out")}).output.find("relu2") != std::string::npos);
  check_failed(run({"microgpt", "convert", scratch.path("out"), raw}), 1, {raw, "exists"});
  CHECK(test::contents(raw).size() == sizeof(float) * 4192);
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
  check_wrong({"--dtype", "w4"}, {"f32", "not w4"});
  check_wrong({"--dtype", "w8"}, {"f32", "not w8"});
  check_wrong({"--unheard-of"}, {"--unheard-of", "see microgpt generate --help"});
  check_failed(run({"microgpt", "unheard-of"}), 2, {"unheard-of", "see microgpt --help"});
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

TEST_CASE("text that the model refuses is a failure that names its file, whichever option gave the file") {
  const test::Scratch scratch;
  const std::string odd = scratch.write("odd", "an7\n");
  for (const char* command : {"generate", "logits", "tokenize"})
    check_failed(run({"microgpt", command, "--prompt-file", odd}), 1, {odd, "'7'"});
  check_failed(run({"microgpt", "generate", "--prompts-file", odd}), 1, {odd, "'7'"});
  check_failed(run({"microgpt", "score", "--file", odd}), 1, {odd, "'7'"});
  check_failed(run({"microgpt", "score", "--file", odd, "--whole"}), 1, {odd, "'7'"});
  check_failed(run({"microgpt", "logits", "--prompt-file", "-"}, std::string(16, 'a')), 1,
               {"standard input", "17 tokens"});
}

TEST_CASE("a GPU that is asked for and missing is an error, not a switch to the CPU") {
  for (const char* driver : {"naive", "graph", "persistent"}) {
    check_failed(run({"microgpt", "generate", "--driver", driver}), 1, {"no GPU", "cpu driver"});
  }
  for (const char* kernel : {"folded", "grid"})
    check_failed(run({"microgpt", "generate", "--kernel", kernel}), 1, {"no GPU"});
  check_failed(run({"microgpt", "generate", "--device", "0"}), 1, {"no GPU"});
}
