#include "microgpt_cuda/drivers/cpu.hpp"

#include <numeric>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/samplers.hpp"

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

}  // namespace

TEST_CASE("every intermediate tensor of the CPU decoder matches float64") {
  const test::Fixture fixture = test::fixture(GENERATE("names", "odd"));
  detail::cpu::Decoder decoder(fixture.model);
  for (int position = 0; position < fixture.model.config.context; ++position) {
    std::size_t seen = 0;
    decoder.step(fixture.tokens[position], position, [&](const char* name, const std::vector<float>& values) {
      const test::Tensor& expected = fixture.tensors.at(seen++);
      CAPTURE(name, position);
      CHECK(name == expected.name);
      test::check_close(values, expected.rows[position], 2e-5);
    });
    CHECK(seen == fixture.tensors.size());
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
