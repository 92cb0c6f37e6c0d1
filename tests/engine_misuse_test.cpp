// Mistakes with an Engine's lifetime and arguments work or throw, and never crash or change a result.
#include <optional>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/engine.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

using namespace microgpt;

namespace {

Engine names() { return {test::fixture("names").model, cpu_driver}; }

/// Each call that runs the model throws an ArgumentError that holds `part`.
void check_unusable(Engine& engine, const std::string& part) {
  std::vector<float> row(27);
  std::vector<int> tokens(16);
  const std::vector<std::function<void()>> calls{
      [&] { engine.generate({}); },
      [&] { engine.stream({}, {}, [](const Token& /*token*/) { return true; }); },
      [&] { engine.generate_into({}, {}, tokens.data()); },
      [&] { engine.logits({}); },
      [&] { engine.logits({}, [](int /*position*/, const float* /*row*/) { return true; }); },
      [&] { engine.logits_into({}, {row.data(), 1, 27}); },
      [&] { engine.score("an"); }};
  for (const auto& call : calls) test::check_throws<ArgumentError>(call, {part});
}

}  // namespace

TEST_CASE(
    "a callback that calls its own engine gets an error, its sessions work, and the samples are unharmed") {
  Engine engine = names();
  Session session = engine.session(4);
  session.feed("a");
  const int best = session.fork().step({0});
  const Options three{3, 0, {}, {}};
  const auto expected = test::tokens_of(engine.generate({}, three));
  const auto call_back = [&](const auto&... /*given*/) {
    check_unusable(engine, "callback");
    CHECK(session.fork().step({0}) == best);
    return engine.info().driver == "cpu" && engine.model().config.context == 16;
  };
  CHECK(test::tokens_of(engine.stream({}, three, call_back)) == expected);
  engine.generate({}, three, call_back);
  engine.logits("a", call_back);
  CHECK_THROWS_AS(
      engine.generate({}, three, [&](const Sample& /*sample*/) { return engine.generate({}).empty(); }),
      ArgumentError);
  CHECK(test::tokens_of(engine.generate({}, three)) == expected);
}

TEST_CASE("a callback may destroy its engine") {
  std::optional<Engine> engine = names();
  const auto destroy = [&](const Token& /*token*/) {
    engine.reset();
    return true;
  };
  CHECK(engine->stream({}, {}, destroy).at(0).text == "kashan");
}

// NOLINTBEGIN(bugprone-use-after-move)
TEST_CASE("what has been moved from says so, and can be assigned to") {
  Engine engine = names();
  Session session = engine.session(4);
  session.feed("a");
  Engine new_engine = std::move(engine);
  const Session new_session = std::move(session);
  check_unusable(engine, "moved from");
  const std::vector<std::function<void()>> calls{[&] { engine.session(4); },  [&] { engine.submit({}); },
                                                 [&] { session.logits(); },   [&] { session.step({}); },
                                                 [&] { session.generate(); }, [&] { session.fork(); }};
  for (const auto& call : calls) test::check_throws<ArgumentError>(call, {"moved from"});
  test::check_throws<ArgumentError>([&] { engine.model(); }, {"moved from"});
  test::check_throws<ArgumentError>([&] { engine.info(); }, {"moved from"});
  test::check_throws<ArgumentError>([&] { session.feed("a"); }, {"moved from"});

  Prompts prompts;
  const Prompts new_prompts = std::move(prompts);
  test::check_throws<ArgumentError>([&] { new_engine.generate(prompts); }, {"moved from"});
  engine = std::move(new_engine);
  CHECK(engine.generate({}).at(0).text == "kashan");
}
// NOLINTEND(bugprone-use-after-move)

TEST_CASE("a null buffer, callback or driver is refused") {
  Engine engine = names();
  test::check_throws<ArgumentError>([&] { engine.generate_into({}, {}, nullptr); }, {"buffer is null"});
  CHECK_NOTHROW(engine.generate_into({}, {0, 0, {}, {}}, nullptr));
  test::check_throws<ArgumentError>([&] { engine.generate({}, {}, nullptr); }, {"callback is null"});
  test::check_throws<ArgumentError>([&] { engine.stream({}, {}, nullptr); }, {"callback is null"});
  test::check_throws<ArgumentError>([&] { engine.logits({}, nullptr); }, {"callback is null"});
  test::check_throws<ArgumentError>([&] { Engine{engine.model(), nullptr}; }, {"driver is null"});
}

TEST_CASE("a number that is no value of its enum is refused") {
  Model model = test::fixture("names").model;
  model.config.activation = static_cast<Activation>(99);
  test::check_throws<ModelError>([&] { Engine{model, cpu_driver}; }, {"activation"});
}

TEST_CASE("a text far beyond the context is refused untokenized, in the library's own terms") {
  Model model = test::folder_fixture(GENERATE("gpt2", "llama")).model;
  const std::string huge = std::string(200'000, 'a') + "\xFF";  // which the tokenizer would refuse
  Engine engine{model, cpu_driver};
  test::check_throws<ArgumentError>([&] { engine.generate(huge); }, {"200001 bytes", "context of 48"});
  test::check_throws<ArgumentError>([&] { engine.score(huge); }, {"200001 bytes", "Prompt::windows"});
  test::check_throws<ArgumentError>([&] { engine.session(4).feed(huge); }, {"200001 bytes"});

  // A long text of few tokens is still taken, wherever its characters are cut.
  std::string full = "a";
  for (int i = 0; i < 10'000; ++i) full += model.config.rotary ? "<unk><unk>é<unk>" : "<|endoftext|>éé";
  model.config.context = static_cast<int>(Prompt(full).opening_ids(model).size());
  CHECK(Prompt(full).ids(model) == Prompt(full).opening_ids(model));

  model.full_context = std::exchange(model.config.context, 1);
  test::check_throws<ArgumentError>([&] { Prompt("the cat").ids(model); }, {"raise LoadOptions::context"});
}

TEST_CASE(
    "an UnsupportedError advises an automatic driver unless it is told not to, and its cause never does") {
  const UnsupportedError advised("too wide");
  CHECK(std::string(advised.what()) == "too wide; let the driver and kernel be chosen automatically");
  CHECK(advised.cause() == "too wide");
  const UnsupportedError plain("too wide", detail::NoDriverAdvice{});
  CHECK(std::string(plain.what()) == "too wide");
  CHECK(plain.cause() == "too wide");
}
