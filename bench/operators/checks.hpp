// Comparing the GPU's outputs with float64 references.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <type_traits>
#include <vector>

#include "microgpt_cuda/core/elements.hpp"
#include "microgpt_cuda/core/errors.hpp"

namespace bench {

/// Up to `most` indices below `count`, evenly spaced from the first to the last.
inline std::vector<int> spread_over(int count, int most) {
  std::vector<int> indices(std::min(count, most));
  for (std::size_t i = 1; i < indices.size(); ++i) {
    indices[i] = static_cast<int>(i * (count - 1) / (indices.size() - 1));
  }
  return indices;
}

template <class... Parts>
void expect(bool holds, const Parts&... parts) {
  if (!holds) throw microgpt::Error(microgpt::detail::message(parts...));
}

/// For values near 1: four roundings of a 16-bit type, and for f32 less than TF32 would lose.
template <class T>
inline constexpr double tolerance = std::is_same_v<T, float>            ? 1e-4
                                    : std::is_same_v<T, microgpt::Half> ? 0x1p-9
                                                                        : 0x1p-6;

/// Throws unless `got`, row `row` of the output `name`, is `wanted` to the precision of a `T`. NaN fails.
template <class T>
void expect_close(const char* name, int row, const std::vector<double>& got,
                  const std::vector<double>& wanted) {
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    expect(std::abs(got.at(i) - wanted[i]) <= tolerance<T> * (1 + std::abs(wanted[i])), name, " has ", got[i],
           " in row ", row, ", where the CPU has ", wanted[i]);
  }
}

}  // namespace bench
