// What every driver must compute for each family. Each test program runs it on its own drivers.
#include <climits>
#include <map>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/every_driver.hpp"
#include "support/fixtures.hpp"
#include "support/softmax.hpp"
#include "support/stepped_logits.hpp"

using namespace microgpt;
using test::on_every_driver;
using test::stepped_logits;
using test::tokens_of;

namespace {

/// The first `count` of the fixture's tokens, or all.
std::vector<int> first_tokens(const test::Fixture& fixture, int count) {
  return {fixture.tokens.begin(), fixture.tokens.begin() + std::min(count, fixture.model.config.context)};
}

/// The logits after each of those.
std::vector<double> first_logits(const test::Fixture& fixture, std::size_t count) {
  std::vector<double> logits = fixture.tensor("logits").flat();
  logits.resize(count * fixture.model.config.vocabulary);
  return logits;
}

/// The stand-in is too slow for whole contexts. The CPU's driver and a GPU are not.
int positions_for(const Engine& engine, int quick) {
  return engine.info().driver == "cpu" ? INT_MAX : test::effort(quick, INT_MAX);
}

}  // namespace

TEST_CASE("f32 logits match transformers at every position") {
  const std::string name = GENERATE(from_range(test::folder_fixture_names()));
  CAPTURE(name);
  const test::Fixture fixture = test::folder_fixture(name);
  on_every_driver(fixture.model, [&](Engine& engine) {
    const std::vector<int> ids = first_tokens(fixture, positions_for(engine, 18));
    test::check_close(engine.logits(ids).values, first_logits(fixture, ids.size()), 1e-4);
  });
}

TEST_CASE("f32 logits match transformers step by step") {
  const std::string name = GENERATE(from_range(test::folder_fixture_names()));
  CAPTURE(name);
  const test::Fixture fixture = test::folder_fixture(name);
  on_every_driver(fixture.model, [&](Engine& engine) {
    const std::vector<int> ids = first_tokens(fixture, positions_for(engine, 10));
    test::check_close(stepped_logits(engine, ids), first_logits(fixture, ids.size()), 1e-4);
  });
}

TEST_CASE("a window holds over cached tokens, and after a rewind to tokens that it has left behind") {
  const std::string name = GENERATE("gemma3", "mistral_window", "qwen3_window");
  CAPTURE(name);
  const test::Fixture fixture = test::folder_fixture(name);
  on_every_driver(fixture.model, [&](Engine& engine) {
    const int most = std::min(positions_for(engine, 30), fixture.model.config.context);
    Session session = engine.session(most);
    for (const int length : {7, 8, 9, most / 2, most, 12, most - 1}) {
      CAPTURE(length);
      const int kept = std::min(static_cast<int>(session.tokens().size()), length - 1);
      session.rewind(kept);
      session.feed(std::vector<int>(fixture.tokens.begin() + kept, fixture.tokens.begin() + length));
      test::check_close(session.logits(), fixture.tensor("logits").rows.at(length - 1), 1e-4);
    }
  });
}

// One tiny model is a single draw of rounding errors, ours and transformers' alike: for one of these,
// rounding the weights alone costs more than transformers' whole error. So the bound is on all of them
// together.
TEST_CASE("16-bit logits are no further from float64 than transformers' own") {
  const ElementType type = GENERATE(ElementType::f16, ElementType::bf16);
  const bool stepped = GENERATE(false, true);
  CAPTURE(stepped);
  std::map<std::string, double> product_of_ratios;  // for each driver
  for (const std::string& folder : test::folder_fixture_names()) {
    CAPTURE(folder, name(type));
    const test::Fixture fixture = test::folder_fixture(folder, type);
    on_every_driver(fixture.model, [&](Engine& engine) {
      if (positions_for(engine, stepped ? 20 : 48) < fixture.model.config.context)
        return;  // its error is of a whole context
      const double ratio = fixture.error_over_transformers(stepped ? stepped_logits(engine, fixture.tokens)
                                                                   : engine.logits(fixture.tokens).values);
      CHECK(ratio < 1.5);
      product_of_ratios.try_emplace(engine.info().driver, 1).first->second *= ratio;
    });
  }
  REQUIRE_FALSE(product_of_ratios.empty());
  for (const auto& [driver, product] : product_of_ratios) {
    INFO("on the " << driver << " driver in " << name(type));
    CHECK(product <= 1);
  }
}

TEST_CASE("a Gemma whose activations outgrow f16 is right, or says to run it in bf16") {
  // The outputs go to the residual stream, which is f32. A GPU keeps attention's values and the MLP's hidden
  // units in f16.
  const std::string scaled = GENERATE("outputs", "attention", "mlp");
  CAPTURE(scaled);
  const auto enlarge = [](Tensor& tensor, float factor = 30'000) {  // it still fits f16, but not its products
    test::edit(tensor, [&](Matrix& matrix) {
      for (float& value : matrix.values) value *= factor;
    });
  };
  test::Fixture fixture = test::folder_fixture("gemma3");
  for (LayerWeights& layer : fixture.model.weights.layers) {
    if (scaled == "outputs") {
      enlarge(layer.attention_output_norm.gain);
      enlarge(layer.mlp_output_norm.gain);
    } else if (scaled == "attention") {
      enlarge(layer.attention_norm.gain);
      enlarge(layer.qkv, 16);
    } else {
      enlarge(layer.mlp_norm.gain);
    }
  }
  const std::vector<int> ids = first_tokens(fixture, 10);
  const std::vector<float> expected = Engine{fixture.model, cpu_driver}.logits(ids).values;
  fixture.model.config.type = ElementType::f16;
  on_every_driver(fixture.model, [&](Engine& engine) {
    try {
      engine.score(ids);  // which checks the logits, where `logits` gives them as they are
    } catch (const NumericError& error) {
      test::check_message(error.what(), {"bf16"});
      CHECK(scaled != "outputs");
      test::check_throws<NumericError>([&] { engine.generate(ids, {1, 0, 1, {0}}); }, {"bf16"});
      return;
    }
    test::check_close(engine.logits(ids).values, expected, 0.05);
    test::check_close(stepped_logits(engine, ids), expected, 0.05);
  });
}

TEST_CASE("greedy tokens match transformers") {
  const std::string name = GENERATE(from_range(test::folder_fixture_names()));
  CAPTURE(name);
  const test::Fixture fixture = test::folder_fixture(name);
  on_every_driver(fixture.model, [&](Engine& engine) {
    for (const test::Generation& expected : fixture.generations) {
      if (positions_for(engine, 0) == 0 && expected.prompt.size() != 5) continue;
      CAPTURE(expected.prompt);
      CHECK(tokens_of(engine.generate(expected.prompt, expected.options)) == expected.samples);
    }
  });
}

TEST_CASE("a text prompt gives transformers' text") {
  const test::Fixture fixture = test::folder_fixture(GENERATE("gpt2", "llama"));
  on_every_driver(fixture.model, [&](Engine& engine) {
    std::string streamed;
    const auto samples = engine.stream(fixture.prompt_text, {1, 0, 16, {0}}, [&](const Token& token) {
      streamed += token.text;
      return true;
    });
    CHECK(samples.at(0).text == fixture.text);
    CHECK(streamed == fixture.text);
  });
}

TEST_CASE("sampled tokens are the CPU's") {
  const test::Fixture fixture = test::folder_fixture(GENERATE("gpt2", "llama"));
  const Sampling sampling =
      GENERATE(Sampling{1, 0, 1, 3}, Sampling{1.5F, 9, 0.9F, 4}, Sampling{2, 0, 0.7F, 5});
  const Options options{static_cast<std::uint64_t>(test::effort(2, 20)), 6, test::effort(3, 30), sampling};
  const std::vector<int> prompt = first_tokens(fixture, 2);
  const auto expected = tokens_of(Engine{fixture.model, cpu_driver}.generate(prompt, options));
  REQUIRE(expected.at(0) != expected.at(1));
  on_every_driver(fixture.model,
                  [&](Engine& engine) { CHECK(tokens_of(engine.generate(prompt, options)) == expected); });
}

TEST_CASE("a call repeats bit for bit, whatever ran in between") {
  const test::Fixture fixture =
      test::folder_fixture("llama", GENERATE(ElementType::f32, ElementType::f16, ElementType::bf16));
  on_every_driver(fixture.model, [&](Engine& engine) {
    const std::vector<int> ids = first_tokens(fixture, test::effort(4, 40));
    const Options options{1, 0, test::effort(4, 40), {1}};
    const Matrix logits = engine.logits(ids);
    const auto tokens = tokens_of(engine.generate({}, options));
    CHECK(engine.logits(ids).values == logits.values);
    CHECK(tokens_of(engine.generate({}, options)) == tokens);
  });
}

TEST_CASE("more than 16 prompts of different lengths each give what they give alone") {
  const test::Fixture fixture = test::folder_fixture("llama3_version5");
  std::vector<Prompt> prompts;
  for (int i = 0; i < test::effort(18, 45); ++i) {
    const auto start = fixture.tokens.begin() + i;
    prompts.emplace_back(std::vector<int>(start, start + 1 + i * 7 % test::effort(3, 50)));
  }
  Options options{1, 100, test::effort(2, 60), {1.5F}, 0, 1.2F};
  on_every_driver(fixture.model, [&](Engine& engine) {
    const std::vector<Sample> together = engine.generate(prompts, options);
    REQUIRE(together.size() == prompts.size());
    for (std::size_t i = 0; i < prompts.size(); ++i) {
      CAPTURE(i);
      Options single = options;
      single.first_sample += i;
      const Sample alone = engine.generate(prompts[i], single).at(0);
      CHECK(together[i].number == alone.number);
      CHECK(together[i].tokens == alone.tokens);
      CHECK(together[i].finish == alone.finish);
    }
  });
}

TEST_CASE("a repetition penalty gives transformers' tokens") {
  const test::Fixture fixture = test::folder_fixture(GENERATE("gpt2", "llama"));
  test::Generation expected = fixture.penalized;
  expected.options.samples = 2;  // the second must not see the first one's tokens
  expected.samples.push_back(expected.samples.at(0));
  on_every_driver(fixture.model, [&](Engine& engine) {
    CHECK(tokens_of(engine.generate(expected.prompt, expected.options)) == expected.samples);
  });
}

TEST_CASE("a penalty counts each token of the prompt and the sample once, or a small kernel refuses it") {
  const Model model = test::fixture("names").model;
  const std::vector<int> prompt{26, 4, 11, 4, 11};
  const Options options{1, 0, 8, {0}, 0, GENERATE(0.4F, 3.F)};
  Engine reference{model, cpu_driver};
  std::vector<int> ids = prompt;
  while (ids.size() < prompt.size() + 8) {
    const Matrix all = reference.logits(ids);
    const float* plain = all.row(all.rows - 1);
    std::vector<float> scores(plain, plain + all.columns);
    for (const int id : ids)
      scores[id] = plain[id] * std::pow(options.repetition_penalty, plain[id] < 0 ? 1.F : -1.F);
    const auto best = static_cast<int>(std::max_element(scores.begin(), scores.end()) - scores.begin());
    if (best == model.config.end_token) break;
    ids.push_back(best);
  }
  ids.erase(ids.begin(), ids.begin() + 5);
  REQUIRE(ids != reference.generate(prompt, {1, 0, 8, {0}}).at(0).tokens);
  on_every_driver(model, [&](Engine& engine) {
    if (engine.info().kernel.empty()) {
      CHECK(engine.generate(prompt, options).at(0).tokens == ids);
    } else {
      test::check_throws<UnsupportedError>([&] { engine.generate(prompt, options); }, {"repetition penalty"});
    }
  });
}

TEST_CASE("scores match transformers, and a text of one token scores nothing") {
  const test::Fixture fixture = test::folder_fixture(GENERATE("gpt2", "llama_grouped"));
  std::vector<Prompt> texts;
  std::vector<double> expected;
  const std::vector<int> lengths{4, 1, test::effort(9, fixture.model.config.context), 2};
  for (const int length : lengths) {
    texts.emplace_back(first_tokens(fixture, length));
    double& sum = expected.emplace_back();
    for (int i = 1; i < length; ++i)
      sum += std::log(test::softmax(fixture.tensor("logits").rows[i - 1])[fixture.tokens[i]]);
  }
  on_every_driver(fixture.model, [&](Engine& engine) {
    const std::vector<Score> scores = engine.score(texts);
    REQUIRE(scores.size() == texts.size());
    for (std::size_t i = 0; i < scores.size(); ++i) {
      CHECK(scores[i].tokens == lengths[i] - 1);
      CHECK(std::abs(scores[i].log_probability - expected[i]) <= 2e-5 * scores[i].tokens);
    }
  });
}
