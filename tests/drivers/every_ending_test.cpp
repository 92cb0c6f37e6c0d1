// How every driver must end a sample of GPT-2 or Llama. Each test program runs it on its own drivers.
#include "common/random_large_model.hpp"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/every_driver.hpp"
#include "support/fixtures.hpp"

using namespace microgpt;
using test::on_every_driver;
using test::tokens_of;

TEST_CASE("a sample stops at any of the end tokens") {
  const test::Fixture fixture = test::folder_fixture("llama3_version5");
  const test::Generation& first = fixture.generations.at(3);   // ends with token 2
  const test::Generation& second = fixture.generations.at(4);  // and this one with 7
  on_every_driver(fixture.model, [&](Engine& engine) {
    const auto samples = engine.generate(std::vector<Prompt>{first.prompt, second.prompt}, first.options);
    CHECK(tokens_of(samples) == std::vector{first.samples.at(0), second.samples.at(0)});
    for (const Sample& sample : samples) CHECK(sample.finish == Finish::end);
  });
}

TEST_CASE("a stop string ends each sample on its own, and the engine goes on working") {
  const Model model = test::folder_fixture("llama").model;
  Options options{static_cast<std::uint64_t>(test::effort(3, 40)), 0, test::effort(7, 40), {2}};
  const std::vector<Sample> whole = Engine{model, cpu_driver}.generate({}, options);
  const std::string stop = model.tokenizer.decode({whole.at(0).tokens.at(2)});
  Options stopping = options;
  stopping.stop = {"never", stop};
  on_every_driver(model, [&](Engine& engine) {
    const std::vector<Sample> cut = engine.generate({}, stopping);
    REQUIRE(cut.size() == whole.size());
    CHECK(cut[0].finish == Finish::stop);
    for (std::size_t i = 0; i < cut.size(); ++i) {
      const std::size_t found = whole[i].text.find(stop);
      CHECK(cut[i].text == whole[i].text.substr(0, found));
      CHECK(cut[i].finish == (found == std::string::npos ? whole[i].finish : Finish::stop));
    }
    CHECK(engine.generate({}, {1, 1, options.max_tokens, options.sampling}).at(0).tokens == whole[1].tokens);
  });
}

TEST_CASE("a prompt may fill the context, and not overfill it") {
  test::Fixture fixture = test::folder_fixture(GENERATE("gpt2_old", "llama_biases"));
  fixture.model.config.end_token = -1;
  const std::vector<int> full = fixture.tokens;
  const std::vector<int> shorter(full.begin(), full.end() - 1);
  std::vector<int> longer = full;
  longer.push_back(0);
  const auto best_after = [&](const std::vector<int>& ids) {
    const std::vector<double>& row = fixture.tensor("logits").rows.at(ids.size() - 1);
    return static_cast<int>(std::max_element(row.begin(), row.end()) - row.begin());
  };
  const Options greedy{1, 0, {}, {0}};
  const Sample expected = Engine{fixture.model, cpu_driver}.generate(shorter, greedy).at(0);
  REQUIRE(expected.tokens.size() == 2);
  REQUIRE(expected.tokens[0] == best_after(shorter));
  on_every_driver(fixture.model, [&](Engine& engine) {
    const auto samples = engine.generate(std::vector<Prompt>{shorter, full}, greedy);
    CHECK(tokens_of(samples) == std::vector{expected.tokens, {best_after(full)}});
    for (const Sample& sample : samples) CHECK(sample.finish == Finish::context);
    test::check_throws<ArgumentError>([&] { engine.generate(longer, greedy); },
                                      {std::to_string(longer.size()) + " tokens", "context"});
  });
}

TEST_CASE("a callback can cancel a large model's samples or throw, and the engine goes on working") {
  const test::Fixture fixture = test::folder_fixture("llama3_version5");
  const test::Generation& greedy = fixture.generations.at(0);
  const auto first = [&](int count) {
    return std::vector<int>(greedy.samples[0].begin(), greedy.samples[0].begin() + count);
  };
  on_every_driver(fixture.model, [&](Engine& engine) {
    const Options many{static_cast<std::uint64_t>(test::effort(2, 1 << 30)), 0, test::effort(5, 16), {0}};
    int seen = 0;
    const auto cut = engine.stream(greedy.prompt, many, [&](const Token& /*token*/) { return ++seen < 2; });
    REQUIRE(cut.size() == 1);
    CHECK(cut[0].finish == Finish::cancelled);
    CHECK(cut[0].tokens == first(2));

    engine.generate(greedy.prompt, many, [&](const Sample& /*sample*/) { return ++seen < 0; });
    CHECK(seen == 3);
    CHECK_THROWS_AS(
        engine.stream(greedy.prompt, many, [](const Token&) -> bool { throw std::logic_error("stop"); }),
        std::logic_error);
    CHECK(engine.generate(greedy.prompt, {1, 0, 4, {0}}).at(0).tokens == first(4));
  });
}

TEST_CASE("a large model's logits that overflow are an error, not a sample") {
  Model model = test::folder_fixture("llama3_version5").model;
  for (Tensor* tensor : {&model.weights.layers[0].mlp_up, &model.weights.layers[0].mlp_down}) {
    test::edit(*tensor, [](Matrix& matrix) {
      for (float& weight : matrix.values) weight *= 1e30F;
    });
  }
  on_every_driver(model, [](Engine& engine) {
    const std::vector<int> ids{3, 4};
    test::check_throws<NumericError>([&] { engine.generate(ids, {1, 5, 3, {0}}); }, {"sample 5", "NaN"});
    test::check_throws<NumericError>([&] { engine.score(ids); }, {"not finite"});
    Session session = engine.session(4);
    session.feed(ids);
    test::check_throws<NumericError>([&] { session.step({}); }, {"position 1", "NaN"});
  });
}

TEST_CASE("a cap on the logits does not hide one that has overflowed") {
  Config config = programs::llama_config(1, 16, 2, 1, 16, 4, 20);
  config.type = ElementType::f32;
  config.tied_head = false;
  config.logit_cap = 30;
  Model model = programs::random_large_model(config, 1);
  // Just one product overflows, so its logit is infinite and not NaN.
  test::edit(model.weights.final_norm.gain, [](Matrix& gain) { gain.values[0] = 1e20F; });
  test::edit(model.weights.own_head, [](Matrix& head) { head.values[0] = 1e30F; });
  on_every_driver(model, [](Engine& engine) {
    test::check_throws<NumericError>([&] { engine.generate(std::vector<int>{3}, {1, 0, 2, {0}}); }, {"NaN"});
  });
}
