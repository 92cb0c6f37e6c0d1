#pragma once

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "support/catch.hpp"

namespace test {

/// Every element within `tolerance` of the expected one. NaN never passes.
template <class Actual, class Expected>
void check_close(const std::vector<Actual>& actual, const std::vector<Expected>& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  std::size_t wrong = 0;
  while (wrong < actual.size() && std::abs(static_cast<double>(actual[wrong]) - expected[wrong]) <= tolerance)
    ++wrong;
  if (wrong == actual.size()) return;
  FAIL_CHECK("element " << wrong << " is " << actual[wrong] << ", not " << expected[wrong] << " within "
                        << tolerance);
}

/// `text` is one line, and holds each of `parts`.
inline void check_message(const std::string& text, const std::vector<std::string>& parts) {
  INFO("the message is: " << text);
  CHECK(text.find('\n') == std::string::npos);
  for (const std::string& part : parts) {
    INFO("it should hold: " << part);
    CHECK(text.find(part) != std::string::npos);
  }
}

/// `action` throws an `Exception` whose message passes `check_message`.
template <class Exception, class Action>
void check_throws(const Action& action, const std::vector<std::string>& parts) {
  try {
    action();
  } catch (const Exception& error) {
    return check_message(error.what(), parts);
  }
  FAIL_CHECK("nothing was thrown in place of: " << parts.at(0));
}

/// Normal values that depend on `seed` alone.
inline std::vector<float> random_values(int count, unsigned seed, float deviation = 1) {
  std::mt19937 generator(seed);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(generator);
  return values;
}

}  // namespace test
