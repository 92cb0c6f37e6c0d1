// The sampling rule, as both the CPU's sampler and the warp's must follow it.
#include <algorithm>
#include <set>

#include "support/checks.hpp"
#include "support/samplers.hpp"
#include "support/target.hpp"

using microgpt::no_token;
using microgpt::Sampling;
using Tokens = std::set<int>;

namespace {

constexpr float masked = -HUGE_VALF;

Tokens ever_drawn(const std::vector<float>& logits, const Sampling& sampling) {
  const std::vector<int> draws = test::draw_many(logits, sampling, test::effort(40, 2000));
  return {draws.begin(), draws.end()};
}

/// A sampler has one path for a vocabulary of up to a warp and one for more, so each case runs at both sizes.
std::vector<float> padded(std::vector<float> logits) {
  logits.resize(GENERATE(27, 70), masked);
  return logits;
}

std::vector<float> logs_of(std::vector<float> probabilities) {
  for (float& value : probabilities) value = std::log(value);
  return probabilities;
}

}  // namespace

TEST_CASE("ties go to the lower id, in greedy and in top-k alike") {
  const auto logits = padded({1, 5, 5, 5, 1});
  CHECK(ever_drawn(logits, {0}) == Tokens{1});
  CHECK(ever_drawn(logits, {1, 1}) == Tokens{1});
  CHECK(ever_drawn(logits, {1, 2}) == Tokens{1, 2});
  CHECK(ever_drawn(logits, {1, 0, 0.5F}) == Tokens{1, 2});
}

TEST_CASE("minus zero ties with zero") {
  const auto logits = padded({-0.F, 0.F});
  CHECK(ever_drawn(logits, {0}) == Tokens{0});
  CHECK(ever_drawn(logits, {1, 1}) == Tokens{0});
}

TEST_CASE("top-p sees the probabilities that are left after top-k") {
  CHECK(ever_drawn(padded(logs_of({0.1F, 0.2F, 0.3F, 0.4F})), {1, 2, 0.5F}) == Tokens{3});
}

TEST_CASE("top-p sees the probabilities after the temperature") {
  const auto logits = padded(logs_of({0.5F, 0.3F, 0.2F}));  // 0.66, 0.24 and 0.10 at temperature 0.5
  CHECK(ever_drawn(logits, {0.5F, 0, 0.6F}) == Tokens{0});
}

TEST_CASE("min-p sees the temperature, comes after top-p, and at 1 keeps the best and its ties") {
  const auto logits = padded(logs_of({0.2F, 0.5F, 0.3F}));
  CHECK(ever_drawn(logits, {1, 0, 1, 0, 0.5F}) == Tokens{1, 2});
  CHECK(ever_drawn(logits, {0.5F, 0, 1, 0, 0.5F}) == Tokens{1});
  CHECK(ever_drawn(logits, {1, 0, 0.6F, 0, 0.5F}) ==
        Tokens{1, 2});  // min-p first would leave 0.625 to the best
  CHECK(ever_drawn(logits, {1, 1, 1, 0, 0.1F}) == Tokens{1});
  CHECK(ever_drawn({1, 5, 5, 4.99F}, {1, 0, 1, 0, 1}) == Tokens{1, 2});
}

TEST_CASE("the token that crosses p stays, and p = 0 keeps one token") {
  const auto logits = padded(logs_of({0.5F, 0.3F, 0.2F}));
  CHECK(ever_drawn(logits, {1, 0, 0.6F}) == Tokens{0, 1});
  CHECK(ever_drawn(logits, {1, 0, 0}) == Tokens{0});
}

TEST_CASE("a p that a rounded sum may never reach still gives a possible token") {
  const int vocabulary = GENERATE(27, test::effort(300, 32000));
  auto logits = test::random_values(vocabulary, 1);
  logits.front() = logits.back() = masked;
  const Tokens drawn = ever_drawn(logits, {1, 0, 0.9999999F});
  CHECK(*drawn.begin() > 0);
  CHECK(*drawn.rbegin() < vocabulary - 1);
}

TEST_CASE("a k beyond the vocabulary keeps everything") {
  auto logits = padded({masked, masked, 0});
  CHECK(ever_drawn(logits, {1, 1 << 30, 1}) == Tokens{2});
  logits.front() = logits.back() = -0.1F;
  CHECK(ever_drawn(logits, {1, 1 << 30, 1}) == Tokens{0, 2, static_cast<int>(logits.size()) - 1});
}

TEST_CASE("a tiny temperature tends to greedy") {
  const float temperature = GENERATE(1e-4F, 1e-38F, 1e-45F, 0.F);
  const auto logits = padded({3, 11});
  CHECK(ever_drawn(logits, {temperature}) == Tokens{1});
  CHECK(ever_drawn(logits, {temperature, 2, 0.9F}) == Tokens{1});
}

TEST_CASE("a masked token is never drawn, even at the highest temperature") {
  const auto logits = padded({masked, -50, 50, masked});
  CHECK(ever_drawn(logits, {Sampling::max_temperature}) == Tokens{1, 2});
  CHECK(ever_drawn(logits, {Sampling::max_temperature, 3, 0.99F}) == Tokens{1, 2});
}

TEST_CASE("an infinite logit wins") {
  const auto logits = padded({3, HUGE_VALF, 9});
  CHECK(ever_drawn(logits, {1}) == Tokens{1});
  CHECK(ever_drawn(logits, {1, 2, 0.5F}) == Tokens{1});
}

TEST_CASE("a row with a NaN, or with nothing but minus infinity, is a failure") {
  const Sampling sampling =
      GENERATE(Sampling{0}, Sampling{1}, Sampling{1, 2}, Sampling{1, 2, 0.5F}, Sampling{1, 0, 0});
  auto logits = padded({});
  const auto fails = [&] { return test::draw_many(logits, sampling, 1)[0] == no_token; };
  CHECK(fails());
  for (const std::size_t place : {std::size_t{0}, std::size_t{13}, logits.size() - 1}) {
    logits = test::random_values(static_cast<int>(logits.size()), 2);
    logits[place] = place == 13 ? -NAN : NAN;
    CHECK(fails());
  }
  std::fill(logits.begin(), logits.end(), NAN);
  CHECK(fails());
}

TEST_CASE("seed 0 is a seed like any other") {
  const std::vector<float> logits(3, 0);
  CHECK(ever_drawn(logits, {1, 0, 1, 0}) == Tokens{0, 1, 2});
  CHECK(test::draw_many(logits, {1, 0, 1, 0}, 40) != test::draw_many(logits, {1, 0, 1, 1ULL << 32}, 40));
}

TEST_CASE("the same draws repeat exactly") {
  const auto logits = test::random_values(test::effort(100, 131072), 3);
  const auto first = test::draw_many(logits, {1, 0, 0.9F}, 4);
  for (int repeat = 0; repeat < test::effort(2, 100); ++repeat)
    CHECK(test::draw_many(logits, {1, 0, 0.9F}, 4) == first);
}
