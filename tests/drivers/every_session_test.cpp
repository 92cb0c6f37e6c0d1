// What every driver's sessions must do. Each test program runs it on its own drivers.
#include "support/checks.hpp"
#include "support/every_driver.hpp"
#include "support/fixtures.hpp"

using namespace microgpt;
using test::on_every_driver;

namespace {

test::Fixture any_fixture(const std::string& name) {
  return name == "names" ? test::fixture(name) : test::folder_fixture(name);
}

/// Feeds the fixture's tokens until the session has `length` of them, and checks the logits that follow.
void feed_up_to(int length, Session& session, const test::Fixture& fixture) {
  CAPTURE(length);
  const int* tokens = fixture.tokens.data();
  session.feed(std::vector<int>(tokens + session.tokens().size(), tokens + length));
  test::check_close(session.logits(), fixture.tensor("logits").rows.at(length - 1), 1e-4);
}

}  // namespace

TEST_CASE("a session has the logits of its tokens, however they are fed and rewound") {
  const test::Fixture fixture = any_fixture(GENERATE("names", "gpt2", "llama_grouped"));
  const int context = test::effort(9, fixture.model.config.context);
  on_every_driver(fixture.model, [&](Engine& engine) {
    Session session = engine.session(context);
    for (const int length : {3, 4, context - 1, context}) feed_up_to(length, session, fixture);
    session.rewind(5);
    feed_up_to(5, session, fixture);

    session.rewind(3);
    session.feed(std::vector<int>{1, 1});
    session.logits();
    session.rewind(3);
    feed_up_to(5, session, fixture);  // as many tokens as it had, but others
    session.rewind(0);
    feed_up_to(1, session, fixture);
  });
}

TEST_CASE("two sessions and the engine's other calls leave one another alone") {
  const test::Fixture fixture = test::folder_fixture("llama");
  const test::Generation& greedy = fixture.generations.at(1);
  on_every_driver(fixture.model, [&](Engine& engine) {
    Session fed = engine.session(8);
    Session stepped = engine.session(fixture.model.config.context);
    stepped.feed(greedy.prompt);
    for (int turn = 0; turn < 3; ++turn) {
      feed_up_to(2 * turn + 2, fed, fixture);
      CHECK(stepped.step({0}) == greedy.samples[0].at(turn));
      if (turn == 0) engine.generate({}, {2, 0, test::effort(2, 40), {1}});
      if (turn == 1) engine.logits(std::vector<int>(test::effort(2, 40), 5));
    }
  });
}

TEST_CASE("a session draws the tokens that generate does") {
  const std::string name = GENERATE("names", "llama");
  const test::Fixture fixture = any_fixture(name);
  const Options options{1, 11, test::effort(5, 12), {1.5F, 12, 0.95F, 7}, 0, name == "names" ? 1 : 1.3F};
  on_every_driver(fixture.model, [&](Engine& engine) {
    const std::vector<int> expected = engine.generate("a", options).at(0).tokens;
    REQUIRE(expected.size() > 2);
    Session session = engine.session(16);
    session.feed("a");
    for (const int token : expected)
      CHECK(session.step(options.sampling, options.first_sample, options.repetition_penalty) == token);
  });
}

TEST_CASE("a session outlives its engine, on every driver") {
  for (const Model& model : {test::fixture("names").model, test::folder_fixture("llama").model}) {
    test::on_every_driver(model, [](Engine& engine) {
      const std::vector<int> prompt{1, 5};
      const int expected = engine.generate(prompt, {1, 0, 1, {0}}).at(0).tokens.at(0);
      Session session = Engine(std::move(engine)).session(4);
      session.feed(prompt);
      CHECK(session.step({0}) == expected);
    });
  }
}

TEST_CASE("streamed logits are the rows of the whole, until the callback has had enough") {
  for (const Model& model : {test::fixture("names").model, test::folder_fixture("llama").model}) {
    test::on_every_driver(model, [&](Engine& engine) {
      const std::vector<int> ids(std::min(model.config.context, test::effort(4, 40)), 5);
      std::vector<float> rows;
      engine.logits(ids, [&](int position, const float* row) {
        CHECK(rows.size() == static_cast<std::size_t>(position) * model.config.vocabulary);
        rows.insert(rows.end(), row, row + model.config.vocabulary);
        return true;
      });
      CHECK(rows == engine.logits(ids).values);
      int calls = 0;
      engine.logits(ids, [&](int /*position*/, const float* /*row*/) { return ++calls < 2; });
      CHECK(calls == 2);
    });
  }
}

TEST_CASE("a session's fork and its edits go on from the shared start, and leave one another alone") {
  const test::Fixture fixture = test::folder_fixture("llama");
  const int length = test::effort(6, 37);
  on_every_driver(fixture.model, [&](Engine& engine) {
    Session session = engine.session(fixture.model.config.context);
    feed_up_to(length, session, fixture);
    Session other = session.fork();
    other.rewind(length - 2);
    other.feed(std::vector<int>{1, 1, 1});
    other.step({1});
    feed_up_to(length + 1, session, fixture);

    CHECK(other.assign(session.tokens()) == static_cast<std::size_t>(length - 2));
    test::check_close(other.logits(), fixture.tensor("logits").rows.at(length), 1e-4);
  });
}

TEST_CASE("a session streams what generate would, and keeps it") {
  const test::Fixture fixture = any_fixture(GENERATE("names", "llama"));
  const Options options{1, 2, 4, {1}};
  on_every_driver(fixture.model, [&](Engine& engine) {
    const Sample expected = engine.generate("a", options).at(0);
    Session session = engine.session(12);
    session.feed("a");
    std::vector<int> ids = session.tokens();
    std::string reply;
    const Sample sample = session.stream(options, [&](const Token& token) {
      ids.push_back(token.id);
      reply += token.reply;
      return true;
    });
    CHECK(std::tie(sample.text, sample.tokens, sample.finish) ==
          std::tie(expected.text, expected.tokens, expected.finish));
    CHECK("a" + reply == expected.text);
    CHECK(session.tokens() == ids);
  });
}
