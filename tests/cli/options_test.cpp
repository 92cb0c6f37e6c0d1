// Options that are empty, wrong or of no use, and the command's notices.
#include <nlohmann/json.hpp>

#include "cli/run.hpp"
#include "support/folder.hpp"

using test::check_failed;
using Words = std::vector<std::string>;

namespace {

test::Outcome run(Words words, const std::string& input = "") {
  words.insert(words.begin(), "microgpt");
  return test::run(words, input);
}

/// How often a call that succeeds has `part` on standard error.
int times_said(const std::string& part, const Words& words, const std::string& input = "") {
  const test::Outcome outcome = run(words, input);
  CAPTURE(outcome.errors);
  CHECK(outcome.status == 0);
  CHECK(outcome.errors.find("LoadOptions") == std::string::npos);
  int count = 0;
  for (auto at = outcome.errors.find(part); at != std::string::npos; at = outcome.errors.find(part, at + 1))
    ++count;
  return count;
}

}  // namespace

TEST_CASE("an empty value after an equals sign takes no other argument") {
  CHECK(run({"generate", "--prompt=", "--seed=1", "-n2"}).output ==
        run({"generate", "--seed=1", "-n2"}).output);
  CHECK(run({"tokenize", "--prompt="}).output == "[26]\n");
  check_failed(run({"generate", "--stop=", "--json"}), 2, {"stop string is empty"});
  check_failed(run({"generate", "--seed=", "1"}), 2, {"--seed is ''"});
  check_failed(run({"generate", "--driver=", "cpu"}), 2, {"--driver"});
  const std::string gpt2 = test::folder_path("gpt2");
  CHECK(run({"tokenize", gpt2, "--prompt", "--prompt="}).output ==
        run({"tokenize", gpt2, "--prompt-file=-"}, "--prompt=").output);
}

TEST_CASE("an option that has no effect is named") {
  const std::string gpt2 = test::folder_path("gpt2");
  for (const Words& words : std::vector<Words>{{"generate", "--raw-layers", "1"},
                                               {"info", "--raw-width", "8"},
                                               {"logits", "--raw-context", "8"},
                                               {"generate", "--tensors", "best"},
                                               {"tokenize", "--tensors", "best"},
                                               {"logits", "--streams", "2"},
                                               {"generate", "--driver=cpu", "--device", "0"},
                                               {"generate", "--temperature=0", "--top-k", "2"},
                                               {"tokenize", "--context", "2"},
                                               {"tokenize", gpt2, "--prompt=a", "--vocab", "ab"}}) {
    CAPTURE(words);
    CHECK(times_said(words[words.size() - 2], words) == 1);
  }
  CHECK(times_said("ignored", {"generate", "--streams=2", "--top-k=2", "--context=4", "--heads=2"}) == 0);
}

TEST_CASE("an option that does not suit the model is a wrong call that names the flag") {
  for (const Words& option : std::vector<Words>{{"--heads", "3"},
                                                {"--heads", "0"},
                                                {"--start-token", "27"},
                                                {"--end-token", "99"},
                                                {"--vocab", "abc"},
                                                {"--device", "-1"},
                                                {"--raw-width", "0", "--raw-order=head-last"}}) {
    Words words{"generate"};
    words.insert(words.end(), option.begin(), option.end());
    check_failed(run(words), 2, {option[0]});
  }
  check_failed(run({"info", test::folder_path("gpt2"), "--embedding-norm=no"}), 2,
               {"--embedding-norm is for"});
  check_failed(run({"info", "LoadOptions::heads"}), 1, {"'LoadOptions::heads'"});
}

TEST_CASE("help that cannot be written is a failure") {
  for (const Words& words : std::vector<Words>{{"microgpt", "--help"},
                                               {"microgpt", "score", "--help"},
                                               {"microgpt", "--version"},
                                               {"microgpt_bench", "--help"}}) {
    CHECK(!test::run(words).output.empty());
    check_failed(test::run(words, "", "/dev/full"), 1, {"cannot write"});
  }
}

TEST_CASE("an empty file has no perplexity") {
  for (const char* text : {"", "\uFEFF", " \r\n"})
    check_failed(run({"score", "--whole", "--file=-"}, text), 1, {"no text"});
  for (const char* folder : {"gpt2", "llama"})
    check_failed(run({"score", test::folder_path(folder), "--whole", "--file=-"}), 1, {"no text"});
}

TEST_CASE("a folder's model takes lines however they end, and from files that were joined") {
  const Words words{"score", test::folder_path("gpt2"), "--json", "--file=-"};
  const std::string expected = run(words, "ab \ncd\n").output;
  CHECK(nlohmann::json::parse(expected)["lines"].size() == 2);
  for (const char* text : {"ab \rcd\r", "ab \r\ncd", "\uFEFFab \n\uFEFFcd\n"})
    CHECK(run(words, text).output == expected);
}

TEST_CASE("a start token that is doubled gets one notice") {
  const std::string llama = test::folder_path("llama");
  for (const char* command : {"generate", "logits", "tokenize"})
    CHECK(times_said("doubled", {command, llama, "--prompt=<s>the"}) == 1);
  CHECK(times_said("doubled", {"generate", llama, "--prompts-file=-"}, "<s>a\n<s>the\n") == 1);
  CHECK(times_said("doubled", {"score", llama, "--file=-"}, "the\n<s>the\n") == 1);
  CHECK(times_said("doubled", {"score", llama, "--file=-", "--whole"}, "<s>the") == 1);
  CHECK(times_said("doubled", {"tokenize", llama, "--prompt=the<s>"}) == 0);
  CHECK(times_said("doubled", {"tokenize", llama, "--prompt-ids=1,1"}) == 0);
  CHECK(times_said("doubled", {"tokenize", test::folder_path("gpt2"), "--prompt=QQ"}) == 0);
}

TEST_CASE("samples that take several lines get a notice") {
  const std::string gpt2 = test::folder_path("gpt2");
  for (const char* count : {"-n1", "-n3"}) {
    CHECK(times_said("--json", {"generate", gpt2, "--max-tokens=1", count, "--prompt=a\nb"}) == 1);
    CHECK(times_said("--json", {"generate", gpt2, "--max-tokens=1", count, "--prompt=a\nb", "--json"}) == 0);
    CHECK(times_said("--json", {"generate", count}) == 0);
  }
}

TEST_CASE("tokenize tells what was assumed of a tokenizer") {
  const test::Folder folder("llama");
  folder.write("tokenizer_config.json", R"({"legacy": false})");
  CHECK(times_said("'legacy'", {"tokenize", folder.path(), "--prompt=the"}) == 1);
}

TEST_CASE("the options of a step reach the sampler") {
  const auto text = [](Words words) {
    words.insert(words.begin(), {"generate", "-n", "1", "--seed", "3", "--max-tokens", "4"});
    return run(words).output;
  };
  CHECK(text({"--temperature", "9", "--min-p", "1"}) == text({"--temperature", "0"}));
  CHECK(text({"--temperature", "9"}) != text({"--temperature", "0"}));
  CHECK(text({"--logit-bias", "16=+90", "--threads", "2"}) == "qqqq\n");
  CHECK(text({"--logit-bias", "16=200", "--logit-bias", "23=100", "--presence-penalty", "150"}) == "qxqq\n");
  CHECK(text({"--logit-bias", "16=200", "--logit-bias", "23=125", "--frequency-penalty", "50"}) == "qqxq\n");
  CHECK(text({"--logit-bias", "26=-inf", "--prompt", "anna"}).size() == 9);
}

TEST_CASE("log-probabilities in JSON are those that score adds up") {
  const auto sample = nlohmann::json::parse(run({"generate", "-n", "1", "--seed", "0", "--prompt", "ka",
                                                 "--json", "--logprobs", "2", "--prompt-logprobs"})
                                                .output);
  REQUIRE(sample["logprobs"].size() == sample["tokens"].size());
  double sum = 0;
  for (const char* part : {"prompt_logprobs", "logprobs"}) {
    for (const auto& entry : sample[part]) {
      sum += entry["logprob"].get<double>();
      REQUIRE(entry["top"].size() == 2);
      CHECK(entry["top"][0]["logprob"] >= std::max(entry["top"][1]["logprob"], entry["logprob"]));
    }
  }
  const std::string text = sample["text"];
  const auto ended =
      nlohmann::json::parse(run({"generate", "-n", "1", "--prompt", text, "--json", "--logprobs", "27",
                                 "--max-tokens", "1", "--logit-bias", "0=99"})
                                .output);
  for (const auto& entry : ended["logprobs"][0]["top"])
    sum += entry["token"] == 26 ? entry["logprob"].get<double>() : 0;
  const auto scored = nlohmann::json::parse(run({"score", "--file", "-", "--json"}, text).output);
  CHECK(std::abs(sum - scored["lines"][0]["log_probability"].get<double>()) < 1e-4);
}

TEST_CASE("a wrong option of a step is a wrong call, and one with no effect gets a notice") {
  check_failed(run({"generate", "--logit-bias", "13"}), 2, {"'13'", "13=-2.5"});
  check_failed(run({"generate", "--logit-bias", "a=1"}), 2, {"id in --logit-bias", "'a'"});
  check_failed(run({"generate", "--logit-bias", "1="}), 2, {"bias in --logit-bias"});
  check_failed(run({"generate", "--logit-bias", "1=nan"}), 2, {"logit bias is nan"});
  check_failed(run({"generate", "--logit-bias", "27=1"}), 2, {"id 27", "0 to 26"});
  check_failed(run({"generate", "--logit-bias", "1=1", "--logit-bias", "1=2"}), 2, {"twice"});
  check_failed(run({"generate", "--min-p", "1.5"}), 2, {"min-p is 1.5"});
  check_failed(run({"generate", "--logprobs", "65"}), 2, {"0 to 64"});
  check_failed(run({"generate", "--threads", "-1"}), 2, {"threads is -1"});
  CHECK(times_said("ignored --logprobs", {"generate", "--logprobs", "1"}) == 1);
  CHECK(times_said("ignored --min-p", {"generate", "--min-p", "0.1", "--temperature", "0"}) == 1);
}
