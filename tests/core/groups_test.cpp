// How a group of weights gets its scale and its codes.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <vector>

#include "support/checks.hpp"
#include "support/quantized.hpp"

using namespace microgpt;

namespace {

constexpr int group = 32;

/// As llama.cpp's Q4_0: the weight of the largest size becomes -8 steps, and the codes run to 7.
void round_as_q4_0(float* weights) {
  const float step = *std::max_element(weights, weights + group, [](float a, float b) {
    return std::abs(a) < std::abs(b);
  }) / -8;
  for (int i = 0; i < group; ++i) weights[i] = step * std::min(std::rint(weights[i] / step), 7.F);
}

template <class Round>
double squared_error(const std::vector<float>& weights, Round round) {
  std::vector<float> rounded = weights;
  for (std::size_t first = 0; first < weights.size(); first += group) round(&rounded[first]);
  double sum = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) sum += std::pow(rounded[i] - weights[i], 2);
  return sum;
}

}  // namespace

TEST_CASE("fitted 4-bit steps leave less error than Q4_0's, and than those that span the group") {
  std::vector<float> weights = test::random_values(500 * group, 1);
  const bool has_long_tails = GENERATE(false, true);
  for (float& weight : weights) weight *= has_long_tails ? std::sqrt(std::abs(weight)) : 1;
  const double fitted =
      squared_error(weights, [](float* some) { test::round_group(some, group, Format::w4g32); });
  CHECK(fitted < 0.85 * squared_error(weights, round_as_q4_0));
  CHECK(fitted <
        0.97 * squared_error(weights, [](float* some) { test::round_group(some, group, Format::w4); }));
}

TEST_CASE("weights that lie on sixteen steps keep their values in 4 bits") {
  const int zero = GENERATE(0, 3, 8, 15);
  std::vector<float> weights(group);
  for (int i = 0; i < group; ++i) weights[i] = 0.37F * static_cast<float>(i % 16 - zero);
  const std::vector<float> before = weights;
  CHECK(static_cast<int>(Int4Group::fitting(weights.data(), group).zero()) == zero);
  test::round_group(weights.data(), group, Format::w4g32);
  test::check_close(weights, before, 2e-3);  // half a percent of a step, for the search's 16-bit numbers
}

TEST_CASE("a short group gets the steps that it would get if it were padded with zeros") {
  for (int count = 1; count < group; ++count) {
    std::vector<float> weights = test::random_values(count, count);
    const Int4Group alone = Int4Group::fitting(weights.data(), count);
    weights.resize(group);
    CHECK(Int4Group::fitting(weights.data(), group).word == alone.word);
  }
}

TEST_CASE("fitted steps suit weights of any size, and zeros stay zeros") {
  const float size = GENERATE(0.F, FLT_TRUE_MIN, 1e-30F, -1.F, 65504.F, -1e38F);
  std::vector<float> weights(group, GENERATE(false, true) ? size : 0);
  weights[5] = size;
  const std::vector<float> before = weights;
  test::round_group(weights.data(), group, Format::w4g32);
  test::check_close(weights, before, std::max(1e-3 * std::abs(size), double{FLT_TRUE_MIN}));
}

TEST_CASE("an 8-bit code is the nearest, the even one on a tie, and never past 127") {
  const auto steps = detail::Int8Group::spanning(63.5F);
  CHECK(steps.scale() == 0.5F);
  const std::vector<int> codes{steps.code(63.5F), steps.code(-70), steps.code(0.74F), steps.code(0.75F),
                               steps.code(-1.25F)};
  CHECK(codes == std::vector{127, -127, 1, 2, -2});
  CHECK(detail::Int8Group::spanning(1e-9F).code(1e-9F) == 0);  // whose scale is too small for f16
}
