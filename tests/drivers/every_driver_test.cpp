// What every driver must do. Each test program runs it on its own drivers.
#include <future>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/target.hpp"

using namespace microgpt;
using test::tokens_of;

namespace {

/// Calls `body(engine)` with each driver that can run `model`.
template <class Body>
void on_every_driver(const Model& model, Body body) {
  for (const test::NamedDriver& driver : test::drivers_for(model.config)) {
    INFO("on the " << driver.name << " driver");
    Engine engine{model, driver.make};
    body(engine);
  }
}

Options samples(std::uint64_t count, Sampling sampling = {1}, std::uint64_t first = 0) {
  return {count, first, {}, sampling};
}

/// The bundled model, changed so that no token is more likely than any other.
Model indifferent_model() {
  Model model = test::fixture("names").model;
  model.weights.own_head = Matrix(model.config.vocabulary, model.config.width);
  return model;
}

}  // namespace

TEST_CASE("logits match float64 at every position of the context") {
  const std::string name = GENERATE(from_range(test::fixture_names()));
  CAPTURE(name);
  const test::Fixture fixture = test::fixture(name);
  on_every_driver(fixture.model, [&](Engine& engine) {
    const Matrix logits = engine.logits(fixture.tokens);
    test::check_close(logits.values, fixture.tensor("logits").flat(), 1e-4);
    CHECK(engine.logits(fixture.tokens).values == logits.values);
  });
}

TEST_CASE("samples match float64 for a seed") {
  const std::string name = GENERATE(from_range(test::fixture_names()));
  CAPTURE(name);
  const test::Fixture fixture = test::fixture(name);
  on_every_driver(fixture.model, [&](Engine& engine) {
    for (const test::Generation& expected : fixture.generations) {
      CAPTURE(expected.prompt, expected.options.sampling.temperature);
      CHECK(tokens_of(engine.generate(expected.prompt, expected.options)) == expected.samples);
    }
  });
}

TEST_CASE("a run of many launches gives the CPU's tokens") {
  const Model model = test::fixture("names").model;
  const Options options = samples(test::effort(12, 9000), {0.8F, 0, 1, 7});
  const auto expected = tokens_of(Engine{model, cpu_driver}.generate({}, options));
  on_every_driver(model, [&](Engine& engine) { CHECK(tokens_of(engine.generate({}, options)) == expected); });
}

TEST_CASE("a sample is the same alone and among others") {
  on_every_driver(test::fixture("names").model, [](Engine& engine) {
    const auto together = engine.generate({}, samples(5));
    const Sample alone = engine.generate({}, samples(1, {1}, 3)).at(0);
    CHECK(alone.number == 3);
    CHECK(alone.text == together.at(3).text);
    CHECK(alone.text != together.at(0).text);
  });
}

TEST_CASE("greedy ties go to the lowest id, and a sample that never ends stops at the context") {
  on_every_driver(indifferent_model(), [](Engine& engine) {
    for (const std::size_t prompt : {0, 14, 15}) {
      const Sample sample = engine.generate(std::string(prompt, 'z'), samples(1, {0})).at(0);
      CHECK(sample.text == std::string(prompt, 'z') + std::string(16 - prompt, 'a'));
      CHECK(sample.tokens.size() == 16 - prompt);
      CHECK(sample.finish == Finish::context);
    }
  });
}

TEST_CASE("the token limit stops a sample") {
  const int limit = GENERATE(1, 3);
  on_every_driver(indifferent_model(), [&](Engine& engine) {
    for (const std::string prompt : {"", "zz"}) {
      const Sample sample = engine.generate(prompt, {2, 0, limit, {0}}).at(1);
      CHECK(sample.text == prompt + std::string(limit, 'a'));
      CHECK(sample.finish == Finish::length);
    }
  });
}

TEST_CASE("samples that end at their first token follow one another") {
  Model model = indifferent_model();
  model.config.end_token = 0;
  on_every_driver(model, [](Engine& engine) {
    CHECK(tokens_of(engine.generate({}, samples(9, {0}))) == std::vector<std::vector<int>>(9));
    CHECK(engine.generate({}, samples(0)).empty());
  });
}

TEST_CASE("logits that overflow are an error, not a sample") {
  Model model = test::fixture("names").model;
  for (float& weight : model.weights.layers[0].mlp_up.values) weight *= 1e30F;
  for (float& weight : model.weights.layers[0].mlp_down.values) weight *= 1e30F;
  on_every_driver(model, [](Engine& engine) {
    for (const Sampling sampling : {Sampling{0}, Sampling{1}, Sampling{1, 3, 0.9F}}) {
      test::check_throws<NumericError>([&] { engine.generate({}, samples(2, sampling, 5)); },
                                       {"sample 5", "NaN"});
    }
  });
}

TEST_CASE("a callback can cancel or throw, and the engine goes on working") {
  on_every_driver(test::fixture("names").model, [](Engine& engine) {
    const auto before = tokens_of(engine.generate({}, samples(3)));
    const Options many = {static_cast<std::uint64_t>(test::effort(4, 1 << 30)), 0, 2, {1}};
    int seen = 0;
    engine.generate({}, many, [&](const Sample& /*sample*/) { return ++seen < 2; });
    CHECK(seen == 2);
    CHECK_THROWS_AS(engine.generate({}, many, [](const Sample&) -> bool { throw std::logic_error("stop"); }),
                    std::logic_error);
    CHECK(tokens_of(engine.generate({}, samples(3))) == before);
  });
}

TEST_CASE("two engines run from two threads") {
  const Options options = samples(test::effort(2, 300));
  const auto run = [&](const Model& model, const DriverFactory& driver) {
    return tokens_of(Engine{model, driver}.generate({}, options));
  };
  const Model first = test::fixture("names").model;
  const Model second = test::fixture("squared").model;
  for (const test::NamedDriver& driver : test::drivers_for(first.config)) {
    CAPTURE(driver.name);
    auto other = std::async(std::launch::async, run, first, driver.make);
    CHECK(run(second, driver.make) == run(second, cpu_driver));
    CHECK(other.get() == run(first, cpu_driver));
  }
}
