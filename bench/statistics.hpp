#pragma once

#include <algorithm>
#include <vector>

namespace bench {

inline constexpr int timed_runs = 5;

inline double median(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

/// From the lowest to the highest, as a share of the median.
inline double spread(const std::vector<double>& samples) {
  const auto [lowest, highest] = std::minmax_element(samples.begin(), samples.end());
  return (*highest - *lowest) / median(samples);
}

}  // namespace bench
