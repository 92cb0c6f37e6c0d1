// Drafts never change a sample. Each test program runs this on its own drivers.
#include <algorithm>
#include <cmath>
#include <functional>

#include "common/random_large_model.hpp"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/target.hpp"

using namespace microgpt;

namespace {

using Ids = std::vector<int>;
using Draft = std::optional<int>;

constexpr int letters = 6;

/// A model that goes round the letters a to f, as ids 0 to 5. Its random layers move each logit by a tenth of
/// the next letter's lead, so a greedy sample never strays, and where another does depends on the KV cache.
Model counting_model(int context, int window = 0, ElementType type = ElementType::f32) {
  Config config =
      programs::llama_config(test::effort(1, 2), test::effort(32, 128), 2, 1, 32, context, letters);
  config.type = type;
  config.tied_head = false;
  if (window > 0) config.own_layers.assign(config.layers, config.layer(0));
  for (LayerConfig& layer : config.own_layers) layer.window = window;
  Model model = programs::random_large_model(config, 1);
  Matrix head(letters, config.width);
  test::edit(model.weights.token_embedding, [&](Matrix& embedding) {
    for (int id = 0; id < letters; ++id) {
      embedding.row(id)[id] = 8;
      head.row((id + 1) % letters)[id] = 1;
    }
  });
  model.weights.own_head = std::move(head);
  model.tokenizer = Tokenizer(std::vector<std::string>{"a", "b", "c", "d", "e", "f"});
  return model;
}

Ids counting(int count, int first = 0) {
  Ids ids(count);
  for (int i = 0; i < count; ++i) ids[i] = (first + i) % letters;
  return ids;
}

Options alone(int max_tokens, Draft draft, Sampling sampling = {0}) {
  Options options{1, 0, max_tokens, sampling, 1};
  options.draft = draft;
  return options;
}

bool makes_drafts(const Engine& engine) {
  return engine.info().driver == "cpu" || engine.info().kernel == "grid";
}

/// Calls `use` with a new engine for each driver, and drafts off, automatic and at their longest. All three
/// must give the same samples, and the last must gain tokens if the driver makes drafts.
void check_drafts(const Model& model, const std::function<std::vector<Sample>(Engine&, Draft)>& use) {
  for (const test::NamedDriver& driver : test::drivers_for(model.config)) {
    std::vector<Sample> plain;
    for (const Draft draft : {Draft(0), Draft(), Draft(7)}) {
      INFO("on the " << driver.name << " driver, with draft "
                     << (draft ? std::to_string(*draft) : "automatic"));
      Engine engine{model, driver.make};
      const std::vector<Sample> samples = use(engine, draft);
      if (draft == 0) plain = samples;
      REQUIRE(samples.size() == plain.size());
      int guessed = 0;
      for (std::size_t i = 0; i < samples.size(); ++i) {
        CHECK(samples[i].tokens == plain[i].tokens);
        CHECK(samples[i].text == plain[i].text);
        CHECK(samples[i].finish == plain[i].finish);
        CHECK(static_cast<std::size_t>(samples[i].guessed) < samples[i].drawn());
        guessed += samples[i].guessed;
      }
      if (draft == 0) CHECK(guessed == 0);
      if (draft == 7 && (driver.name == "cpu" || driver.name == "grid")) CHECK(guessed > 0);
    }
  }
}

}  // namespace

TEST_CASE("drafts keep sampled tokens, over page edges and windows, to the end of the context") {
  const int window = GENERATE(0, 4);
  const int context = test::effort(21, 1000);
  const bool in_16_bits = GENERATE(range(0, test::effort(1, 2))) == 1;
  const Model model = counting_model(context, window, in_16_bits ? ElementType::bf16 : ElementType::f32);
  check_drafts(model, [&](Engine& engine, Draft draft) {
    Options options = alone(context, draft, {2, window, window > 0 ? 0.9F : 1, 5});
    options.samples = makes_drafts(engine) ? test::effort(1, 24) : 1;
    const std::vector<Sample> samples = engine.generate(counting(12), options);
    CHECK(samples.at(0).finish == Finish::context);
    CHECK(samples.at(0).tokens != counting(context - 11));
    return samples;
  });
}

TEST_CASE("a draft's penalties count the guesses before each token") {
  check_drafts(counting_model(test::effort(16, 300)), [](Engine& engine, Draft draft) {
    Options options = alone(test::effort(7, 290), draft);
    options.logit_bias = {{3, 40}};  // which draws 3, as the prompt suggests, until the penalties outweigh it
    options.frequency_penalty = 8;
    options.presence_penalty = 1;
    options.repetition_penalty = 1.1F;
    const std::vector<Sample> samples = engine.generate(Ids{3, 3}, options);
    const Ids& tokens = samples.at(0).tokens;
    CHECK(Ids(tokens.begin(), tokens.begin() + 3) == Ids{3, 3, 3});
    CHECK(std::count(tokens.begin(), tokens.begin() + 7, 3) < 7);
    return samples;
  });
}

TEST_CASE("a sample ends inside a draft where it would without one") {
  Model model = counting_model(16);
  model.config.end_token = 4;
  check_drafts(model, [](Engine& engine, Draft draft) {
    std::vector<Sample> samples;
    const auto check_ends = [&](const Options& options, int most_read, const Ids& tokens, Finish finish) {
      const auto read = [&](const Token& /*token*/) { return --most_read > 0; };
      samples.push_back(engine.stream(counting(7), options, read).at(0));
      CHECK(samples.back().tokens == tokens);
      CHECK(samples.back().finish == finish);
    };
    Options stopping = alone(4, draft);
    stopping.stop = {"cd"};
    check_ends(stopping, 9, {1, 2, 3}, Finish::stop);
    check_ends(alone(9, draft), 2, {1, 2}, Finish::cancelled);
    check_ends(alone(3, draft), 9, {1, 2, 3}, Finish::length);
    check_ends(alone(6, draft), 9, {1, 2, 3}, Finish::end);  // though the draft reaches the limit
    return samples;
  });
}

TEST_CASE("a session goes on after wrong guesses as if they had not been fed") {
  const Model model = counting_model(32, GENERATE(0, 4));
  std::vector<float> plain_logits;
  check_drafts(model, [&](Engine& engine, Draft draft) {
    Session session = engine.session(32);
    session.feed(Ids{0, 0, 0, 0, 0, 0, 0, 5, 4, 3, 2, 1, 0});
    // Each of these has a match, whose copy counts down. The guesses lie on both sides of a page edge.
    const Sample rejected = session.generate(alone(4, draft));
    CHECK(rejected.tokens == counting(4, 1));
    CHECK(rejected.guessed == 0);
    session.feed(Ids{0});
    const Sample accepted = session.generate(alone(4, draft));
    CHECK(accepted.tokens == counting(4, 1));
    if (draft == 0) plain_logits = session.logits();
    CHECK(session.logits() == plain_logits);
    return std::vector{rejected, accepted};
  });
}

TEST_CASE("a wrong guess whose keys and values overflow spoils no token") {
  Model model = counting_model(16);
  // Token 5 alone has an element 5, whose products in the first layer overflow.
  test::edit(model.weights.token_embedding, [](Matrix& embedding) {
    for (int id = 0; id < 5; ++id) embedding.row(id)[5] = 0;
  });
  test::edit(model.weights.layers[0].qkv, [](Matrix& qkv) {
    for (int row = 0; row < qkv.rows; ++row) qkv.row(row)[5] = 3e38F;
  });
  CHECK_THROWS_AS(Engine(model, cpu_driver).generate(Ids{5, 0}, alone(1, 0)), NumericError);
  check_drafts(model, [](Engine& engine, Draft draft) {
    // The engine learns that 5 follows 4. It is drawn last, and so never fed.
    CHECK(engine.generate(Ids{1}, alone(4, draft)).at(0).tokens == Ids{2, 3, 4, 5});
    Options options = alone(6, draft);
    options.logit_bias = {{5, -HUGE_VALF}};
    return engine.generate(Ids{1}, options);
  });
}

TEST_CASE("the CPU makes drafts by itself for a large model alone, with the same log-probabilities") {
  const int vocabulary = GENERATE(100, 130'000);
  Engine engine{programs::random_large_model(programs::llama_config(1, 32, 2, 1, 32, 32, vocabulary), 1),
                cpu_driver};
  const auto generate = [&](Draft draft) {
    Options options = alone(16, draft);
    options.logit_bias = {{7, 1000}};
    options.logprobs = 0;
    return engine.generate(Ids{7}, options).at(0);
  };
  const Sample plain = generate(0);
  const Sample drafted = generate({});
  CHECK((drafted.guessed > 0) == (vocabulary > 100));
  REQUIRE(drafted.tokens == Ids(16, 7));
  for (int i = 0; i < 16; ++i) CHECK(drafted.logprobs.at(i).logprob == plain.logprobs.at(i).logprob);
  test::check_throws<ArgumentError>([&] { generate(-1); }, {"guessed tokens", "-1"});
}
