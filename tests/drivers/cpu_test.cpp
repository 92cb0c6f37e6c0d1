#include "microgpt_cuda/drivers/cpu.hpp"

#include <numeric>

#include "common/random_large_model.hpp"
#include "common/random_model.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/quantized.hpp"
#include "support/samplers.hpp"
#include "support/softmax.hpp"

using namespace microgpt;

std::vector<int> test::draw_many(const std::vector<float>& logits, const Sampling& sampling, int count) {
  std::vector<int> tokens(count);
  for (int i = 0; i < count; ++i)
    tokens[i] = detail::cpu::sample(logits, sampling, {static_cast<std::uint64_t>(i), 0});
  return tokens;
}

namespace {

/// Pearson's statistic of `tokens` against probabilities in proportion to `weights`. Zero weights must not
/// occur.
double chi_square(const std::vector<int>& tokens, const std::vector<double>& weights) {
  std::vector<double> counts(weights.size());
  for (const int token : tokens) ++counts.at(token);
  const double scale =
      static_cast<double>(tokens.size()) / std::accumulate(weights.begin(), weights.end(), 0.0);
  double statistic = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (counts[i] > 0 || weights[i] > 0)
      statistic += std::pow(counts[i] - scale * weights[i], 2) / (scale * weights[i]);
  }
  return statistic;
}

/// The f32 model whose weights are `model`'s, rounded to its 16-bit type.
Model with_rounded_weights(const Model& model) {
  return test::rounded_model(model, Format::dense, Format::dense);
}

/// `model` is in f32, and runs in `type`.
void check_int4_layers(Model model, ElementType type) {
  const std::vector<int> ids{3, 1, 4, 1, 5};
  model.config.type = type;
  Model expected = with_rounded_weights(model);
  test::round_layers_to_int4(expected.weights);
  const Matrix unquantized = Engine{model, cpu_driver}.logits(ids);
  model.config.int4_layers = true;
  const Matrix logits = Engine{model, cpu_driver}.logits(ids);
  CHECK(logits.values == Engine{expected, cpu_driver}.logits(ids).values);
  CHECK(logits.values != unquantized.values);
}

}  // namespace

TEST_CASE("the CPU's logits depend neither on the threads nor on how many tokens are fed at once") {
  Config config{2, 72, 6, 150, 40, 1100, 0, 0, Activation::silu};  // enough for each loop to be shared out
  config.type = GENERATE(ElementType::f32, ElementType::f16);
  const Model model = programs::random_model(config, 1);
  const auto engine_with = [&](int threads) { return Engine{model, cpu_driver, {{}, nullptr, threads}}; };
  std::vector<int> ids(config.context);
  std::iota(ids.begin(), ids.end(), 1000);
  const Matrix expected = engine_with(1).logits(ids);
  Engine engine = engine_with(5);
  CHECK(engine.logits(ids).values == expected.values);
  Session session = engine.session(config.context);
  for (int position = 0; position < 3; ++position) {
    session.feed(std::vector<int>{ids[position]});
    CHECK(session.logits() == std::vector<float>(expected.row(position), expected.row(position + 1)));
  }
}

TEST_CASE("a 16-bit type rounds every weight once, and nothing else") {
  const ElementType type = GENERATE(ElementType::f16, ElementType::bf16);
  const test::Fixture fixture = test::folder_fixture("gpt2_erf", type);
  CHECK(Engine{fixture.model, cpu_driver}.logits(fixture.tokens).values ==
        Engine{with_rounded_weights(fixture.model), cpu_driver}.logits(fixture.tokens).values);
}

TEST_CASE("4-bit layers give the logits of an f32 model with ops::quantize's weights") {
  const ElementType type = GENERATE(ElementType::f16, ElementType::bf16);
  check_int4_layers(test::folder_fixture("gpt2_erf").model, type);  // whose file has [in, out]
  // Rows of two and three groups, the last of them short, and a last band that is not full.
  Config config = programs::llama_config(2, 136, 4, 2, 300, 8, 40);
  config.type = ElementType::f32;
  config.tied_head = false;
  check_int4_layers(programs::random_large_model(config, 1), type);
}

TEST_CASE("4-bit layers refuse a weight that f16 cannot hold") {
  Model model = test::folder_fixture("gpt2_erf", ElementType::f16).model;
  model.config.int4_layers = true;
  const float weight = GENERATE(7e4F, -7e4F);
  test::edit(model.weights.layers[1].mlp_down, [&](Matrix& matrix) { matrix.values.back() = weight; });
  test::check_throws<ModelError>([&] { cpu_driver(model, {}); }, {"overflows", "f32"});
}

TEST_CASE("the sampler's shortcuts change no draw from a large vocabulary") {
  std::vector<float> logits = test::random_values(3001, 1, 3);
  for (float& logit : logits) logit = std::round(logit * 4) / 4;  // so that many tie
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return logits[a] > logits[b]; });

  for (const Sampling sampling :
       {Sampling{0}, Sampling{0.1F}, Sampling{5, 50}, Sampling{2, 0, 0.3F}, Sampling{3, 200, 0.8F}}) {
    std::vector<double> scaled(sampling.top_k > 0 ? sampling.top_k : order.size());
    for (std::size_t i = 0; i < scaled.size(); ++i)
      scaled[i] = logits[order[i]] / std::max(sampling.temperature, 1e-9F);
    std::vector<double> running = test::softmax(scaled);
    std::partial_sum(running.begin(), running.end(), running.begin());
    const auto cut = std::lower_bound(running.begin(), running.end(), sampling.top_p) - running.begin() + 1;
    std::vector<int> kept(order.begin(),
                          order.begin() + (sampling.top_p < 1 ? cut : running.end() - running.begin()));
    std::sort(kept.begin(), kept.end());
    for (std::uint64_t number = 0; number < 20; ++number) {
      const auto score = [&](int token) { return logits[token] + noise(sampling, {number, 3}, token); };
      CHECK(detail::cpu::sample(logits, sampling, {number, 3}) ==
            *std::max_element(kept.begin(), kept.end(), [&](int a, int b) { return score(a) < score(b); }));
    }
  }
}

TEST_CASE("draws pass a chi-square test against the softmax") {
  constexpr int draws = 50000;
  std::vector<float> logits(27);
  std::vector<double> weights(27);
  for (int i = 0; i < 27; ++i) {
    logits[i] = -0.1F * static_cast<float>(i);
    weights[i] = std::exp(logits[i] / 0.7);
  }
  // The bounds are the 99.9th percentiles for 26, 9 and 3 degrees of freedom.
  CHECK(chi_square(test::draw_many(logits, {0.7F}, draws), weights) < 54.05);
  CHECK(chi_square(test::draw_many(logits, {0.75F}, draws), weights) > 54.05);  // so the test has power

  std::fill(weights.begin() + 10, weights.end(), 0);
  CHECK(chi_square(test::draw_many(logits, {0.7F, 10}, draws), weights) < 27.88);
  std::fill(weights.begin() + 4, weights.end(), 0);  // of those ten, three hold 0.46 and four 0.57
  CHECK(chi_square(test::draw_many(logits, {0.7F, 10, 0.5F}, draws), weights) < 16.27);
}

TEST_CASE("draws at neighbouring positions are independent") {
  const std::vector<float> even(5, 0);
  std::vector<int> pairs(20000);
  for (std::uint64_t sample = 0; sample < pairs.size(); ++sample) {
    pairs[sample] =
        5 * detail::cpu::sample(even, {1}, {sample, 0}) + detail::cpu::sample(even, {1}, {sample, 1});
  }
  CHECK(chi_square(pairs, std::vector<double>(25, 1)) < 51.18);  // the 99.9th percentile for 24 degrees
}
