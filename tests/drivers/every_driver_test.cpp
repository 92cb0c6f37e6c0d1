// What every driver must do. Each test program runs it on its own drivers.
#include <future>

#include "common/random_model.hpp"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/every_driver.hpp"
#include "support/fixtures.hpp"
#include "support/softmax.hpp"
#include "support/target.hpp"

using namespace microgpt;
using test::on_every_driver;
using test::tokens_of;

namespace {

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

TEST_CASE("one stream of samples gives the CPU's tokens") {
  const Model model = test::fixture("names").model;
  Options options = samples(test::effort(12, 9000), {0.8F, 0, 1, 7});
  options.streams = 1;
  const auto expected = tokens_of(Engine{model, cpu_driver}.generate({}, options));
  on_every_driver(model, [&](Engine& engine) { CHECK(tokens_of(engine.generate({}, options)) == expected); });
}

TEST_CASE("top-k, top-p, min-p and their mixtures give the CPU's tokens") {
  const Sampling sampling =
      GENERATE(Sampling{1.5F, 3, 1, 7}, Sampling{1.5F, 0, 0.6F, 7}, Sampling{1.5F, 40, 0.6F, 7},
               Sampling{1.5F, 6, 0.8F, 7}, Sampling{1.5F, 0, 1, 7, 0.3F});
  const std::string prompt = GENERATE("", "ma");  // which a tuned kernel runs in another build
  CAPTURE(sampling.top_k, sampling.top_p, sampling.min_p, prompt);
  const Model model = test::fixture("names").model;
  const Options options = samples(test::effort(2, 200), sampling);
  const auto expected = tokens_of(Engine{model, cpu_driver}.generate(prompt, options));
  on_every_driver(model,
                  [&](Engine& engine) { CHECK(tokens_of(engine.generate(prompt, options)) == expected); });
}

TEST_CASE(
    "the usual widths, with two heads or four, give the CPU's logits past a warp's worth of positions") {
  const int width = GENERATE(16, 32, 64);
  const int heads = GENERATE(2, 4);
  CAPTURE(width, heads);
  const int context = test::effort(34, 70);
  const Model model = programs::random_model({2, width, heads, 4 * width, context, 11, 10, 10}, 5);
  std::vector<int> ids(context);
  for (int i = 0; i < context; ++i) ids[i] = i * i % 11;
  const Matrix expected = Engine{model, cpu_driver}.logits(ids);
  on_every_driver(
      model, [&](Engine& engine) { test::check_close(engine.logits(ids).values, expected.values, 1e-4); });
}

TEST_CASE("a grid of odd shapes matches float64") {
  for (const test::GridCase& expected : test::grid_cases()) {
    CAPTURE(describe(expected.config));
    on_every_driver(programs::random_model(expected.config, 1), [&](Engine& engine) {
      const Matrix logits = engine.logits(expected.tokens);
      test::check_close(std::vector<float>(logits.row(logits.rows - 1), logits.row(logits.rows)),
                        expected.last_logits, 1e-4);
    });
  }
}

TEST_CASE("a sample is the same alone, in a shard, and among any number of streams") {
  on_every_driver(test::fixture("names").model, [](Engine& engine) {
    const bool one_at_a_time = engine.info().kernel.empty();
    const int count = test::effort(7, one_at_a_time ? 50 : 300000);
    const auto together = engine.generate({}, samples(count));
    const Sample alone = engine.generate({}, samples(1, {1}, count - 2)).at(0);
    CHECK(alone.number == static_cast<std::uint64_t>(count - 2));
    CHECK(alone.text == together.at(count - 2).text);
    CHECK(alone.text != together.at(0).text);

    Options shard = samples(count - 3, {1}, 3);
    shard.streams = test::effort(2, 77);
    const bool same =
        tokens_of(engine.generate({}, shard)) == tokens_of({together.begin() + 3, together.end()});
    CHECK(same);
  });
}

TEST_CASE("each sample can have its own prompt") {
  const Model model = test::fixture("names").model;
  std::vector<std::string> prompts(test::effort(5, 1000));
  const std::vector<std::string> kinds{"mar", "", "abcdefghijklmno", "z", "christ"};
  for (std::size_t i = 0; i < prompts.size(); ++i) prompts[i] = kinds[i % kinds.size()];
  Engine reference{model, cpu_driver};
  on_every_driver(model, [&](Engine& engine) {
    const auto made = engine.generate(prompts, {1, 10, 4, {1}, 2});
    REQUIRE(made.size() == prompts.size());
    for (std::size_t i = 0; i < made.size(); ++i) {
      const Sample expected = reference.generate(prompts[i], {1, 10 + i, 4, {1}}).at(0);
      CHECK(std::tie(made[i].text, made[i].finish) == std::tie(expected.text, expected.finish));
    }
  });
}

TEST_CASE("scores match float64") {
  const test::Fixture fixture = test::fixture(GENERATE("names", "odd"));
  const std::vector<int>& ids = fixture.tokens;
  const auto expected = [&](std::size_t count) {
    double sum = 0;
    for (std::size_t i = 1; i < count; ++i)
      sum += std::log(test::softmax(fixture.tensor("logits").rows[i - 1])[ids[i]]);
    return sum;
  };
  on_every_driver(fixture.model, [&](Engine& engine) {
    const auto scores = engine.score(std::vector<Prompt>{std::vector<int>(ids.begin(), ids.begin() + 4), ids,
                                                         std::vector<int>{ids[0], ids[1]}});
    REQUIRE(scores.size() == 3);
    CHECK(scores[0].tokens == 3);
    test::check_close(
        std::vector<double>{scores[0].log_probability, scores[1].log_probability, scores[2].log_probability},
        std::vector<double>{expected(4), expected(ids.size()), expected(2)}, 1e-4);
  });
}

TEST_CASE("streamed pieces add up to the samples, and cancelling keeps what was made") {
  on_every_driver(test::fixture("names").model, [](Engine& engine) {
    const auto expected = engine.generate("k", samples(2));
    std::string text;
    const auto streamed = engine.stream("k", samples(2), [&](const Token& token) {
      text.append(token.text).append(token.last ? "\n" : "");
      return true;
    });
    CHECK(text == expected[0].text + "\n" + expected[1].text + "\n");
    CHECK(tokens_of(streamed) == tokens_of(expected));

    const auto cut = engine.stream("k", samples(3), [](const Token& token) { return token.sample == 0; });
    REQUIRE(cut.size() == 2);
    CHECK(cut[0].finish == Finish::end);
    CHECK(cut[1].finish == Finish::cancelled);
    CHECK(cut[1].text == expected[1].text.substr(0, 2));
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
  for (Tensor* tensor : {&model.weights.layers[0].mlp_up, &model.weights.layers[0].mlp_down}) {
    test::edit(*tensor, [](Matrix& matrix) {
      for (float& weight : matrix.values) weight *= 1e30F;
    });
  }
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
