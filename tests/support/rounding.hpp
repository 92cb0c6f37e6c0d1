// Elements of any type beside float64, with tolerances that come from the type's rounding.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <vector>

#include "microgpt_cuda/core/elements.hpp"
#include "support/checks.hpp"

namespace test {

/// The most that rounding to `T` changes a normal number, as a fraction of it.
template <class T>
inline constexpr double roundoff = std::is_same_v<T, float>            ? 0x1p-24
                                   : std::is_same_v<T, microgpt::Half> ? 0x1p-11
                                                                       : 0x1p-8;

/// The most that it changes a smaller one. A GPU may flush a denormal float.
template <class T>
inline constexpr double underflow = std::is_same_v<T, microgpt::Half> ? 0x1p-25 : 0x1p-126;

template <class T>
std::vector<T> narrowed(const std::vector<float>& values) {
  std::vector<T> result(values.size());
  std::transform(values.begin(), values.end(), result.begin(), microgpt::from_float<T>);
  return result;
}

template <class T>
std::vector<float> widened(const std::vector<T>& values) {
  std::vector<float> result(values.size());
  std::transform(values.begin(), values.end(), result.begin(), [](T x) { return microgpt::to_float(x); });
  return result;
}

template <class T>
std::vector<T> random_elements(int count, unsigned seed, float deviation = 1) {
  return narrowed<T>(random_values(count, seed, deviation));
}

template <class T>
bool same_bits(const std::vector<T>& a, const std::vector<T>& b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof(T)) == 0);
}

struct Expected {
  double value = 0;
  double error = 0;  ///< what fp32 arithmetic may add before the result is stored
};

/// Every element is its expected one, rounded once to `T`. NaN passes only where it is expected.
template <class T>
void check_rounded(const std::vector<T>& actual, const std::vector<Expected>& expected) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double found = microgpt::to_float(actual[i]);
    const Expected wanted = expected[i];
    const double tolerance =
        wanted.error + roundoff<T> * (std::abs(wanted.value) + wanted.error) + underflow<T>;
    if (std::isnan(wanted.value) ? std::isnan(found) : std::abs(found - wanted.value) <= tolerance) continue;
    FAIL_CHECK("element " << i << " is " << found << ", which misses " << wanted.value << " by "
                          << found - wanted.value << ", more than " << tolerance);
    return;
  }
}

}  // namespace test
