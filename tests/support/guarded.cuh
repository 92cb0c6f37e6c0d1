#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/resources.cuh"
#include "support/checks.hpp"

namespace test {

/// Floats on the GPU, aligned to a float and no more, with NaN on both sides. A read past either end spoils
/// the result, and `read` finds a write there.
class Guarded {
 public:
  /// An output, full of NaN.
  explicit Guarded(int count) : Guarded(std::vector<float>(count, NAN)) {}

  explicit Guarded(std::vector<float> values) {
    values.insert(values.begin(), guard, NAN);
    values.insert(values.end(), guard, NAN);
    buffer_ = microgpt::upload(values);
  }

  float* data() const { return buffer_.data() + guard; }

  std::vector<float> read() const {
    const std::vector<float> all = microgpt::download(buffer_);
    const auto is_nan = [](float value) { return std::isnan(value); };
    CHECK(std::all_of(all.begin(), all.begin() + guard, is_nan));
    CHECK(std::all_of(all.end() - guard, all.end(), is_nan));
    return {all.begin() + guard, all.end() - guard};
  }

 private:
  static constexpr int guard = 33;
  microgpt::Buffer<float> buffer_;
};

}  // namespace test
