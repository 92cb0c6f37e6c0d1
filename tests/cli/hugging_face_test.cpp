// The command with Hugging Face folders.
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/run.hpp"
#include "support/fixtures.hpp"
#include "support/hub_cache.hpp"

using Json = nlohmann::json;
using test::check_failed;

namespace {

/// `words` is a command, a fixture's name or a path, and options.
test::Outcome run(std::vector<std::string> words, const std::string& input = "") {
  if (words[1][0] != '/') words[1] = test::folder_path(words[1]);
  words.insert(words.begin(), "microgpt");
  return test::run(words, input);
}

Json json_of(const std::vector<std::string>& words, const std::string& input = "") {
  const test::Outcome outcome = run(words, input);
  CAPTURE(outcome.errors);
  REQUIRE(outcome.status == 0);
  return Json::parse(outcome.output);
}

void check_info(std::vector<std::string> words, const std::vector<std::string>& parts) {
  words.insert(words.begin(), "info");
  const std::string text = run(words).output;
  for (const std::string& part : parts) {
    CAPTURE(part, text);
    CHECK(text.find(part) != std::string::npos);
  }
}

/// The new tokens of a sample with these options.
Json tokens_with(const std::string& folder, std::vector<std::string> options) {
  options.insert(options.begin(), {"generate", folder, "--prompt", "the", "--json", "--seed", "1"});
  return json_of(options)["tokens"];
}

}  // namespace

TEST_CASE("generate streams one greedy sample of a folder, and says why it stopped") {
  const test::Fixture fixture = test::folder_fixture(GENERATE("gpt2", "llama"));
  const test::Outcome outcome =
      run({"generate", fixture.model_path, "--prompt", fixture.prompt_text, "--max-tokens", "16"});
  CHECK(outcome.output == fixture.text + "\n");
  const std::string report = outcome.errors.substr(outcome.errors.find("seed"));
  test::check_message(report.substr(0, report.size() - 1), {"16 tokens", "first token after", "token limit"});
}

TEST_CASE("a folder's generation settings hold until a flag is given") {
  const test::Scratch scratch;
  std::filesystem::copy(test::folder_path("gpt2"), scratch.path());
  scratch.write(
      "generation_config.json",
      R"({"do_sample": true, "temperature": 2, "top_k": 9, "top_p": 0.8, "repetition_penalty": 1.2})");
  const Json greedy = tokens_with("gpt2", {});
  const Json own = tokens_with(scratch.path(), {});
  CHECK(own != greedy);
  CHECK(own ==
        tokens_with("gpt2", {"--temperature=2", "--top-k=9", "--top-p=0.8", "--repetition-penalty=1.2"}));
  CHECK(tokens_with(scratch.path(), {"--temperature=0", "--repetition-penalty=1"}) == greedy);

  for (const char* filter : {"--top-k=40", "--top-p=0.9"}) {
    CHECK(tokens_with("gpt2", {filter}) != greedy);
    CHECK(tokens_with("gpt2", {filter}) == tokens_with("gpt2", {filter, "--temperature=1"}));
  }
}

TEST_CASE("each --stop takes one text, exactly as given") {
  const Json sample = Json::parse(
      test::run({"microgpt", "generate", "--stop", "[t,c]", "--stop", "cat", test::folder_path("llama"),
                 "--stop", "dog", "--prompt", "the cat sat", "--json"})
          .output);
  const std::string whole = test::folder_fixture("llama").text;
  CHECK(sample["text"] == whole.substr(0, whole.find("cat", 11)));
  CHECK(sample["finish"] == "stop");
}

TEST_CASE("a folder whose tokenizer cannot be read runs on ids, and text gets the cause") {
  const test::Scratch scratch;
  std::filesystem::copy(test::folder_path("llama"), scratch.path());
  const std::vector<std::string> on_ids{
      "generate", scratch.path(), "--prompt-ids", "1,20", "--json", "--seed", "0"};
  const Json expected = json_of(on_ids)["tokens"];
  scratch.write("tokenizer.json", R"({"model": {"type": "Unigram"}})");
  CHECK(json_of(on_ids)["tokens"] == expected);
  check_failed(run({"generate", scratch.path(), "--prompt", "a"}), 2, {"tokenizer.json", "'Unigram'"});
}

TEST_CASE("tokenize keeps a file's text exactly, and needs only a tokenizer") {
  const test::Fixture fixture = test::folder_fixture(GENERATE("gpt2", "llama"));
  CHECK(json_of({"tokenize", fixture.model_path, "--prompt", fixture.prompt_text}) == fixture.prompt_ids);
  CHECK(json_of({"tokenize", fixture.model_path}) == Json::array({fixture.model.config.start_token}));

  const test::Scratch scratch;
  std::filesystem::copy(fixture.model_path + "/tokenizer.json", scratch.path());
  const std::string text = "\n the\r\n" + std::string(100, 't') + " \n";  // more than the context holds
  const microgpt::Tokenizer& tokenizer = fixture.model.tokenizer;
  CHECK(json_of({"tokenize", scratch.path(), "--prompt-file", "-"}, text) ==
        tokenizer.with_special_tokens(tokenizer.encode(text)));
  CHECK(test::run({"microgpt", "tokenize", "--prompt", "an"}).output == "[26, 0, 13]\n");
}

TEST_CASE("score keeps the space in a line, adds no end token, and takes a whole file in windows") {
  const Json lines = json_of({"score", "gpt2", "--json", "--file", "-"}, " q \r\n\nq\n")["lines"];
  REQUIRE(lines.size() == 2);
  CHECK(lines[0]["text"] == " q ");
  CHECK(lines[0]["tokens"] == 2);
  CHECK(lines[1] == Json{{"text", "q"}, {"tokens", 0}, {"log_probability", 0}});
  CHECK(json_of({"score", "gpt2", "--json", "--file", "-"}, "q")["perplexity"].is_null());

  const std::vector<std::string> by_lines{"score", "gpt2", "--json", "--context", "3", "--file", "-"};
  std::vector<std::string> whole = by_lines;
  whole.emplace_back("--whole");
  CHECK(json_of(whole, "QRSTUVWX")["tokens"] == 7);
  CHECK(json_of(whole, "QRSTUVWX")["nll"] == json_of(by_lines, "QRST\nTUVW\nWX")["nll"]);
  check_failed(run(by_lines, "QRSTUVWX"), 1, {"line 1", "8 tokens", "raise --context to 7 ", "--whole"});
}

TEST_CASE("the type is what --dtype says, and info describes a folder") {
  const std::string text = run({"info", "llama_grouped"}).output + run({"info", "llama3_version5"}).output;
  for (const char* part : {" in bf16", "4 KV heads", "RoPE", "llama3 scaling", "end 2 or 7", "greedy"}) {
    CAPTURE(part, text);
    CHECK(text.find(part) != std::string::npos);
  }
  CHECK(run({"info", "mistral"}).output.find(" 1 KV head,") != std::string::npos);
  CHECK(run({"info", "llama_grouped", "--dtype", "f16"}).output.find(" in f16") != std::string::npos);
  CHECK(json_of({"logits", "llama", "--dtype", "bf16"}) != json_of({"logits", "llama"}));
}

TEST_CASE("info describes the model before it fails for want of a driver") {
  const test::Outcome outcome = run({"info", "gpt2_f16", "--driver", "graph"});
  CAPTURE(outcome.output);
  CHECK(outcome.status == 1);
  CHECK(outcome.output.find(" bytes of weights\n") != std::string::npos);
  CHECK(outcome.output.find("runs on") == std::string::npos);
  test::check_message(outcome.errors.substr(0, outcome.errors.size() - 1), {"no GPU", "cpu driver"});
  // Two layers of width 32, whose keys and values the CPU keeps in f32.
  CHECK(run({"info", "gpt2", "--dtype", "f16", "--driver", "graph"}).output.find(" 256 bytes a token") !=
        std::string::npos);
  CHECK(run({"info", "gpt2", "--dtype", "f16"}).output.find(" 512 bytes a token") != std::string::npos);
}

TEST_CASE("4-bit layers change the logits, and info counts the packed matrices") {
  CHECK(json_of({"logits", "llama_grouped", "--dtype", "w4"}) != json_of({"logits", "llama_grouped"}));
  // A layer's matrices are [96, 32], [32, 32], [128, 32] and [32, 128]. A row is padded to 64 codes, and has
  // one group.
  constexpr int packed = (96 + 32 + 128) * (32 + 4) + 32 * (64 + 4);
  constexpr int biases_and_norms = 96 + 32 + 128 + 32 + 4 * 32;
  constexpr int bytes = 2 * packed + (2 * biases_and_norms + (267 + 48 + 2) * 32) * 2;
  const std::string text = run({"info", "gpt2", "--dtype", "w4"}).output;
  CAPTURE(text);
  CHECK(text.find(" in f16, with the layers' matrices in 4 bits\n") != std::string::npos);
  CHECK(text.find(" " + std::to_string(bytes) + " bytes of weights") != std::string::npos);
}

TEST_CASE("info says how each kind of matrix is stored and run, and counts w8's and w4g32's bytes") {
  // The same model. Its embedding is [267, 32], padded to 272 rows, and a group of 32 takes 34 bytes in w8.
  constexpr int unpacked = (2 * (96 + 32 + 128 + 32 + 4 * 32) + (48 + 2) * 32) * 2;
  constexpr int w8 = (272 + 2 * (96 + 32 + 128 + 32 * 4)) * 34;
  constexpr int w4g32 = 272 * 34 + 2 * ((96 + 32 + 128) * (32 + 4) + 32 * (64 + 4 * 4));
  check_info({"gpt2", "--dtype", "w8"}, {"embedding and head: f32 as w8\n", "MLP down: f32 as w8\n",
                                         " " + std::to_string(unpacked + w8) + " bytes of weights"});
  check_info({"gpt2", "--dtype", "w4g32"}, {"embedding and head: f32 as w8\n", "MLP up: f32 as w4g32\n",
                                            " " + std::to_string(unpacked + w4g32) + " bytes of weights"});
  check_info({"gpt_neox", "--dtype", "w4"},
             {"embedding: f16 as f16\n", " head: f16 as f16\n", "values: f16 as w4\n"});
  CHECK(json_of({"logits", "gpt2", "--dtype", "w8"}) != json_of({"logits", "gpt2", "--dtype", "f16"}));
  CHECK(json_of({"logits", "gpt2", "--dtype", "w4g32"}) != json_of({"logits", "gpt2", "--dtype", "w4"}));
}

TEST_CASE("info describes each kind of layer once") {
  check_info({"gemma3"},
             {"embeddings scaled by 4", "layers:      0-4: a window of 8, RoPE with theta 10000, ",
              " 5: full attention, RoPE with theta 1e+06, linear scaling by 8", "norms on queries and keys"});
  check_info({"gpt_neox"}, {"0-1: full attention", "elements of a head", "a parallel residual"});
  check_info({"smollm3"}, {": full attention, no RoPE\n"});
  check_info({"llama_yarn"}, {"YaRN scaling by "});
}

TEST_CASE("the option --lora merges an adapter, and a hub's name stands for its cached folder") {
  const std::string adapter = MICROGPT_SOURCE_DIR "/tests/fixtures/adapters/stable";
  const Json expected = Json::parse(test::contents(adapter + "/expected.json"));
  const test::HubCache cache;
  cache.add("models--owner--tiny", test::folder_path("mistral"));
  const test::Outcome outcome =
      test::run({"microgpt", "logits", "owner/tiny", "--lora", adapter, "--prompt-ids", "3,1,4,15,9,2"});
  test::check_close(Json::parse(outcome.output).back().get<std::vector<float>>(),
                    expected["last_logits"].get<std::vector<float>>(), 1e-4);
  check_failed(test::run({"microgpt", "generate", "--lora", adapter}), 2,
               {"--lora merges", "a microGPT file"});
  check_failed(run({"generate", adapter}), 1, {"holds an adapter", "as --lora"});

  const std::filesystem::path snapshot = cache.add("models--owner--words", test::folder_path("gpt2"));
  std::filesystem::remove(snapshot / "model.safetensors");
  CHECK(Json::parse(test::run({"microgpt", "tokenize", "owner/words", "--prompt", "the"}).output) ==
        json_of({"tokenize", "gpt2", "--prompt", "the"}));
  check_failed(test::run({"microgpt", "generate", "owner/words"}), 1, {"hf download owner/words "});
}

TEST_CASE("a call that does not suit a folder ends with status 2 and one line") {
  check_failed(run({"generate", "gpt2", "--prompt", std::string(49, 'Q')}), 2,
               {"49 tokens", "48; shorten it"});
  check_failed(run({"generate", "gpt2", "--context", "3", "--prompt", "QRST"}), 2,
               {"3; raise --context to 4 "});
  check_failed(run({"generate", "gpt2", "--context", "3", "--prompt", std::string(49, 'Q')}), 2,
               {"3; shorten it"});
  check_failed(run({"generate", "gpt2", "--prompt-ids", "267"}), 2, {"id 267", "; take the ids from"});
  check_failed(run({"generate", "gpt2", "--context", "49"}), 2, {"--context is 49"});
  check_failed(run({"generate", "gpt2", "--stop", ""}), 2, {"stop string is empty"});
  check_failed(run({"generate", "gpt2", "--repetition-penalty", "0"}), 2, {"penalty is 0"});
  check_failed(run({"generate", "gpt2", "--dtype", "w2"}), 2, {"w2", "bf16", "w8", "w4g32"});
  check_failed(run({"generate", "gpt2_old", "--prompt", "a"}), 2, {"no tokenizer"});
}
