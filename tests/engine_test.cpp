#include "microgpt_cuda/engine.hpp"

#include <numeric>

#include "common/random_model.hpp"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

using namespace microgpt;

namespace {
Engine names() { return {test::fixture("names").model, cpu_driver}; }
Engine folder(const std::string& name) { return {test::folder_fixture(name).model, cpu_driver}; }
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

TEST_CASE("a stop string is found across tokens, in the new text alone, and is never streamed") {
  Engine engine = names();
  const auto stream = [&](const Prompt& prompt, const std::vector<std::string>& stop) {
    const Options options{1, 0, {}, {}, 0, 1, stop};
    std::string pieces;
    const auto samples = engine.stream(prompt, options, [&](const Token& token) {
      pieces.append(token.text).append("|");
      return true;
    });
    const Sample whole = engine.generate(prompt, options).at(0);
    CHECK(std::tie(whole.text, whole.tokens) == std::tie(samples.at(0).text, samples.at(0).tokens));
    return pieces + " " + whole.text + " " + name(whole.finish);
  };
  CHECK(stream("", {}) == "k|a|s|h|a|n|| kashan end");
  CHECK(stream("", {"sha"}) == "k|a|||| ka stop");
  CHECK(stream("", {"k"}) == "|  stop");
  CHECK(stream("", {"an"}) == "k||as|h||| kash stop");
  CHECK(stream("", {"h", "ash"}) == "k|||| k stop");
  CHECK(stream("", {"ant"}) == "k||as|h|||an| kashan end");
  CHECK(stream("kas", {"k", "sh", "a"}) == "kash|| kash stop");
}

TEST_CASE("a stop string that is a special token ends a sample at its id") {
  const auto [name, stop, id] =
      GENERATE(std::tuple{"gpt2", "<|endoftext|>", 266}, std::tuple{"llama", "<s>", 1});
  Engine engine = folder(name);
  Options options{200, 0, 8, {100}};  // so hot that any token may come
  const std::vector<Sample> whole = engine.generate({}, options);
  options.stop = {stop};
  const std::vector<Sample> cut = engine.stream({}, options, [](const Token& /*token*/) { return true; });
  REQUIRE(cut.size() == whole.size());
  int stopped = 0;
  for (std::size_t i = 0; i < cut.size(); ++i) {
    std::vector<int> drawn = whole[i].tokens;
    if (whole[i].finish == Finish::end) drawn.push_back(engine.model().config.end_token);
    const auto found = std::find(drawn.begin(), drawn.end(), id);
    if (found == drawn.end()) {
      CHECK(std::tie(cut[i].tokens, cut[i].finish) == std::tie(whole[i].tokens, whole[i].finish));
      continue;
    }
    ++stopped;
    CHECK(cut[i].finish == Finish::stop);
    CHECK(cut[i].tokens == std::vector(drawn.begin(), found + 1));
    CHECK(cut[i].text == engine.model().tokenizer.decode({drawn.begin(), found}));
  }
  CHECK(stopped > 0);
}

TEST_CASE("stop strings and penalties that cannot work are refused") {
  const auto stopping = [](const std::string& stop) { return Options{1, 0, {}, {}, 0, 1, {stop}}; };
  test::check_throws<ArgumentError>([&] { names().generate({}, stopping("")); }, {"stop string is empty"});
  test::check_throws<ArgumentError>([&] { names().generate({}, stopping("\xC3")); },
                                    {"stop string", "UTF-8"});
  int row[16];
  test::check_throws<ArgumentError>([&] { names().generate_into({}, stopping("a"), row); }, {"stop strings"});
  test::check_throws<ArgumentError>([&] { folder("gpt2_old").generate(std::vector<int>{1}, stopping("a")); },
                                    {"no tokenizer"});
  for (const float bad : {0.F, -1.F, NAN, HUGE_VALF})
    test::check_throws<ArgumentError>([&] { names().generate({}, {1, 0, {}, {}, 0, bad}); }, {"penalty"});
}

TEST_CASE("text gets the special tokens of a Hugging Face tokenizer, and an empty one the start token") {
  test::Fixture fixture = test::folder_fixture(GENERATE("gpt2", "llama"));
  Model& model = fixture.model;
  CHECK(Prompt(fixture.prompt_text).ids(model) == fixture.prompt_ids);
  CHECK(Prompt(fixture.prompt_text).scored_ids(model) == fixture.prompt_ids);
  CHECK(Prompt().ids(model) == std::vector<int>{model.config.start_token});

  model.config.vocabulary = 5;
  test::check_throws<ArgumentError>([&] { Prompt(fixture.prompt_text).ids(model); }, {"0 to 4"});
  model.tokenizer = {};
  test::check_throws<ArgumentError>([&] { Prompt("a").ids(model); }, {"no tokenizer"});
  model.config.start_token = -1;
  test::check_throws<ArgumentError>([&] { Prompt().ids(model); }, {"no start token"});
}

TEST_CASE("a long context is not filled unasked") {
  Model model = test::folder_fixture("llama3_version5").model;
  model.config.context = 131072;
  model.config.end_token = -1;
  model.config.more_end_tokens.clear();
  Engine engine{model, cpu_driver};
  CHECK(engine.row_length({}) == 128);
  CHECK(engine.row_length({1, 0, 500, {}}) == 500);
  const Sample sample = engine.generate(std::vector<int>{3}).at(0);
  CHECK(sample.tokens.size() == 128);
  CHECK(sample.finish == Finish::length);
  CHECK(sample.text.empty());
}

TEST_CASE("a row of generate_into stops after any end token") {
  const test::Fixture fixture = test::folder_fixture("llama3_version5");
  const test::Generation& greedy = fixture.generations.at(4);
  std::vector<int> row(16, -9);
  Engine{fixture.model, cpu_driver}.generate_into(greedy.prompt, greedy.options, row.data());
  std::vector<int> expected = greedy.samples.at(0);
  expected.push_back(7);
  expected.resize(16, -9);
  CHECK(row == expected);
}

TEST_CASE("logits_into fills a strided view, and checks its shape") {
  Engine engine = names();
  const std::vector<std::string> prompts{"an", ""};
  Matrix out(4, 30);
  engine.logits_into(prompts, {out.row(0), 4, 27, 30});
  const Matrix alone = engine.logits("an");
  Matrix expected(4, 30);
  for (int row = 0; row < 4; ++row) std::copy_n(alone.row(row % 3), 27, expected.row(row));
  CHECK(out.values == expected.values);

  const auto check_refused = [&](MatrixView<float> view, const std::vector<std::string>& parts) {
    test::check_throws<ArgumentError>([&] { engine.logits_into(prompts, view); }, parts);
  };
  check_refused({out.row(0), 3, 27}, {"[3, 27]", "[4, 27]"});
  check_refused({out.row(0), 4, 30}, {"[4, 30]"});
  check_refused({out.row(0), 4, 27, 26}, {"stride is 26"});
  check_refused({nullptr, 4, 27}, {"null"});
}

TEST_CASE("windows predict every token but the first once") {
  const Model model = test::folder_fixture("gpt2_old").model;  // whose context is 9
  const auto windows = [&](int length) {
    std::vector<int> ids(length);
    std::iota(ids.begin(), ids.end(), 0);
    std::string bounds;
    for (const Prompt& window : Prompt(ids).windows(model))
      bounds += detail::message(window.scored_ids(model).front(), "-", window.scored_ids(model).back(), " ");
    return bounds;
  };
  CHECK(windows(1).empty());
  CHECK(windows(10) == "0-9 ");
  CHECK(windows(11) == "0-9 9-10 ");
  CHECK(windows(25) == "0-9 9-18 18-24 ");
}

TEST_CASE("scores keep their places, whatever their lengths") {
  Engine engine{programs::random_model({1, 2, 1, 2, 700, 9000, 0, 0}, 1), cpu_driver};
  std::vector<Prompt> texts(3, std::vector<int>(701, 5));
  texts.insert(texts.begin() + 2, std::vector<int>{7});
  texts.emplace_back(std::vector<int>{1, 2});
  const std::vector<Score> scores = engine.score(texts);
  CHECK(scores.at(2).tokens == 0);
  CHECK(scores.at(3).log_probability == scores.at(0).log_probability);
  CHECK(scores.at(4).log_probability == engine.score(texts[4]).at(0).log_probability);
  CHECK(engine.score(texts[2]).at(0).log_probability == 0);
}

TEST_CASE("a session gives special tokens to its first text alone, and refuses what does not fit") {
  Engine engine = names();
  Session session = engine.session(4);
  test::check_throws<ArgumentError>([&] { session.step({}); }, {"no tokens"});
  session.feed("a");
  session.feed("");
  session.feed("n");
  test::check_throws<ArgumentError>([&] { session.feed("na"); }, {"holds 3", "context of 4", "2 more"});
  test::check_throws<ArgumentError>([&] { session.feed(std::vector<int>{27}); }, {"id 27"});
  test::check_throws<ArgumentError>([&] { session.rewind(4); }, {"only 3"});
  test::check_throws<ArgumentError>([&] { session.step({-1}); }, {"temperature"});

  const Engine moved = std::move(engine);
  const int token = session.step({});
  CHECK(session.tokens() == std::vector<int>{26, 0, 13, token});
  CHECK(session.room() == 0);
  test::check_throws<ArgumentError>([&] { session.step({}); }, {"context of 4", "rewind"});
  for (const int bad : {0, 17})
    test::check_throws<ArgumentError>([&] { names().session(bad); }, {"1 to", "16"});
}
