#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace test {

inline std::vector<double> softmax(std::vector<double> x) {
  const double highest = *std::max_element(x.begin(), x.end());
  double total = 0;
  for (const double value : x) total += std::exp(value - highest);
  for (double& value : x) value = std::exp(value - highest) / total;
  return x;
}

}  // namespace test
