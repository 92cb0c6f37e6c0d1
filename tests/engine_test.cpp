#include "microgpt_cuda/engine.hpp"

#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

using namespace microgpt;

namespace {
Engine names() { return {test::fixture("names").model, cpu_driver}; }
}  // namespace

TEST_CASE("text gets the start token, and ids are fed as given") {
  Engine engine = names();
  CHECK(engine.logits("an").values == engine.logits(std::vector<int>{26, 0, 13}).values);
  CHECK(engine.logits(std::vector<int>{0, 13}).rows == 2);
  CHECK(engine.logits({}).rows == 1);
}

TEST_CASE("a sample's text includes the prompt, and its tokens do not") {
  Engine engine = names();
  const Sample sample = engine.generate("mar").at(0);
  CHECK(sample.text == "mar" + engine.model().tokenizer.decode(sample.tokens));
  CHECK(sample.finish == Finish::end);
  CHECK(sample.drawn() == sample.text.size() - 3 + 1);
}

TEST_CASE("a scored text includes its end token, unless it fills the context") {
  Engine engine = names();
  const auto scores = engine.score(
      std::vector<Prompt>{"an", std::vector<int>{26, 0, 13, 26}, std::string(15, 'a'), std::string(16, 'a')});
  CHECK(scores.at(0).log_probability == scores.at(1).log_probability);
  CHECK(scores.at(0).tokens == 3);
  CHECK(scores.at(2).tokens == 16);
  CHECK(scores.at(3).tokens == 16);
  test::check_throws<ArgumentError>(
      [&] { engine.score(std::vector<std::string>{"a", std::string(17, 'a')}); }, {"text 2", "18 tokens"});
  CHECK(engine.score(std::vector<std::string>{}).empty());
}

TEST_CASE("streamed Korean never shows a syllable that will still change") {
  Model model = test::fixture("names").model;
  std::vector<std::string> tokens = model.tokenizer.tokens();
  for (const auto& [letter, jamo] :
       {std::pair{'k', "\u1100"}, {'a', "\u1161"}, {'s', "\u11BA"}, {'h', "\u1112"}, {'n', "\u11AB"}}) {
    tokens[letter - 'a'] = jamo;
  }
  model.tokenizer = Tokenizer(tokens);
  REQUIRE(names().generate({}).at(0).text == "kashan");
  std::vector<std::string> pieces;
  Engine{model, cpu_driver}.stream({}, {}, [&](const Token& token) {
    pieces.emplace_back(token.text);
    return true;
  });
  CHECK(pieces == std::vector<std::string>{"", "", "갓", "", "", "한", ""});
}

TEST_CASE("an engine works after it is moved") {
  Engine first = names();
  const std::string text = first.generate({}).at(0).text;
  Engine second{test::fixture("odd").model, cpu_driver};
  second = std::move(first);
  CHECK(second.generate({}).at(0).text == text);
}

TEST_CASE("a prompt that the model cannot take is refused") {
  const auto check_refused = [](const Prompt& prompt, const std::vector<std::string>& parts) {
    test::check_throws<ArgumentError>([&] { names().generate(prompt); }, parts);
    test::check_throws<ArgumentError>([&] { names().logits(prompt); }, parts);
  };
  check_refused(std::string(16, 'a'), {"17 tokens", "16"});
  check_refused(std::vector<int>{}, {"no ids"});
  check_refused(std::vector<int>{26, 27}, {"id 27", "0 to 26"});
  check_refused(std::vector<int>{-1}, {"id -1"});
  check_refused("Ann", {"character 1", "'A'"});
}

TEST_CASE("an option out of range is refused by name") {
  const auto check_refused = [](const Options& options, const std::string& part) {
    test::check_throws<ArgumentError>([&] { names().generate({}, options); }, {part});
  };
  for (const float bad : {-1.F, NAN, HUGE_VALF}) {
    check_refused({1, 0, {}, {bad}}, "temperature");
    check_refused({1, 0, {}, {1, 0, bad}}, "top-p");
  }
  check_refused({1, 0, {}, {1, -1}}, "top-k is -1");
  check_refused({1, 0, {}, {}, -1}, "streams is -1");
  check_refused({1, 0, 0, {}}, "token limit is 0");
  check_refused({2, UINT64_MAX - 1, {}, {}}, "first sample");
}

TEST_CASE("an unsound model is refused before any driver sees it") {
  test::check_throws<ModelError>([] { Engine{Model{}, nullptr}; }, {"layers"});
}
