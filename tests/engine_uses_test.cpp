// Where labels join a prompt, what healing takes back, and what both refuse.
#include <cmath>
#include <future>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/engine.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

using namespace microgpt;
using Ids = std::vector<int>;

namespace {

/// Beside bytes, the tokens of "gpt2" are: at, he, the, " c", " the", " o", " cat", 12, af and an.
Engine tiny(const char* folder = "gpt2") { return {test::folder_fixture(folder).model, cpu_driver}; }

Options healing(int max_tokens = 1) {
  Options options{1, 0, max_tokens, {0}};
  options.heal = true;
  return options;
}

}  // namespace

TEST_CASE("a label gets the ids that it has in one text with its prompt") {
  const Model model = test::folder_fixture(GENERATE("gpt2", "llama")).model;
  const std::string start = GENERATE("so", "é한 12, and some more of those, cafe oh 한é. a");
  for (const std::string text : {" the cat sat", "n and the caf 12"}) {
    for (std::size_t cut = 0; cut < text.size(); ++cut) {
      CAPTURE(start, text, cut);
      CHECK(detail::joined(Prompt(start + text.substr(0, cut)).opening_ids(model), text.substr(cut), model) ==
            Prompt(start + text).opening_ids(model));
    }
  }
}

TEST_CASE("a space may end the prompt or start the labels") {
  Engine engine = tiny();
  const auto before = engine.choose("so ", {"the", "cat", "x"});
  const auto after = engine.choose("so", {" the", " cat", " x"});
  for (std::size_t i = 0; i < before.size(); ++i) CHECK(before[i].probability == after[i].probability);
}

TEST_CASE("a prompt's only token is fed as it is, and a label may fill the context") {
  Engine engine = tiny();
  const Ids apart{engine.model().tokenizer.encode("a").at(0), engine.model().tokenizer.encode("t").at(0)};
  CHECK(engine.choose("a", {"t", "x"}).at(0).log_probability == engine.score(apart).at(0).log_probability);
  CHECK(engine.choose(std::string(48, 'x'), {"y"}).at(0).probability == 1);
  test::check_throws<ArgumentError>([&] { engine.choose(std::string(48, 'x'), {"y", "yy"}); },
                                    {"label 2", "50 tokens", "holds 48"});
}

TEST_CASE("more labels than run at once are all scored, in a cache that holds few of them") {
  Capacity capacity;
  capacity.running = 3;
  capacity.cache_tokens = 48;
  Engine cramped{test::folder_fixture("gpt2").model, cpu_driver, {}, capacity};
  std::vector<std::string> labels;
  for (int number = 10; number < 50; ++number) labels.push_back(std::to_string(number));
  const std::string prompt(20, 'x');
  const auto expected = tiny().choose(prompt, labels);
  const auto choices = cramped.choose(prompt, labels);
  for (std::size_t i = 0; i < labels.size(); ++i) CHECK(choices.at(i).probability == expected[i].probability);
}

TEST_CASE("labels that are of no use are refused by number") {
  Engine engine = tiny();
  const auto check_refused = [&](const std::vector<std::string>& labels, const char* part) {
    test::check_throws<ArgumentError>([&] { engine.choose("so", labels); }, {part});
  };
  check_refused({}, "no labels");
  check_refused({"a", ""}, "label 2: it has no tokens");
  check_refused({"a", "b", "a"}, "label 3: it has the tokens of label 1");
  check_refused({"\xFF"}, "UTF-8");
  check_refused({std::string(1 << 18, 'x')}, "label 1: the text has 262144 bytes");
}

TEST_CASE("healing takes back the longest tail that a token goes on from, and the reply starts after it") {
  const auto heal = [](const char* folder, const std::string& prompt, const Options& options = healing()) {
    std::string text;
    std::string reply;
    const Sample sample = tiny(folder).stream(prompt, options, [&](const Token& token) {
      text += token.text;
      reply += token.reply;
      return true;
    })[0];
    CHECK(sample.text == prompt + reply);
    CHECK(text == sample.text);
    CHECK(reply == sample.reply());
    return detail::message(sample.healed, ":", reply);
  };
  CHECK(heal("gpt2", "a ca") == "2:t");
  CHECK(heal("gpt2", "é th") == "3:e");
  CHECK(heal("llama", "th") == "2:e ");  // whose text loses the space that its first token starts with
  for (const char* prompt : {"xz", "a", "x😀"}) {  // no token goes on, or it is the first
    CHECK(heal("gpt2", prompt) == "0:" + tiny().generate(prompt, {1, 0, 1, {0}}).at(0).reply());
  }
  Options banning = healing();
  banning.logit_bias[260] = -HUGE_VALF;  // " the"
  CHECK(heal("gpt2", "a th", banning) == "2:e");
}

TEST_CASE("a stop string counts in a healed sample's new text alone") {
  Options options = healing();
  options.stop = {"ca", "at"};
  CHECK(tiny().generate("a ca", options).at(0).finish == Finish::length);
  options.stop = {"t"};
  const Sample sample = tiny().generate("a ca", options).at(0);
  CHECK(sample.finish == Finish::stop);
  CHECK(sample.text == "a ca");
}

TEST_CASE("a healed session holds the tokens of its text") {
  Engine engine = tiny();
  Session session = engine.session(8);
  session.assign("a ca");
  CHECK(session.generate(healing()).reply() == "t");
  CHECK(session.tokens() == engine.model().tokenizer.encode("a cat"));
}

TEST_CASE("a healed sample that is cancelled before its first token keeps its whole prompt") {
  Capacity capacity;
  capacity.running = 1;
  Engine engine{test::folder_fixture("gpt2").model, cpu_driver, {}, capacity};
  std::promise<void> cancelled;
  Options waiting{1, 0, 1, {0}};
  waiting.mask = [&](std::uint64_t /*sample*/, const Ids& /*drawn*/, TokenMask& allowed) {
    cancelled.get_future().wait();
    allowed.allow_all();
  };
  const Submission ahead = engine.submit("x", waiting);
  Submission request = engine.submit("a ca", healing());
  request.cancel();
  cancelled.set_value();
  const Sample sample = request.wait().at(0);
  CHECK(detail::message(sample.text, "|", sample.reply(), "|", sample.healed) == "a ca||0");
}

TEST_CASE("healing is refused with a mask, and where no sample can say what was healed") {
  Options options = healing();
  int token = 0;
  test::check_throws<ArgumentError>([&] { tiny().generate_into("a ca", options, &token); }, {"healed"});
  options.mask = [](std::uint64_t /*sample*/, const Ids& /*drawn*/, TokenMask& all) { all.allow_all(); };
  test::check_throws<ArgumentError>([&] { tiny().generate("a ca", options); }, {"healing", "mask"});
}
