#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "microgpt_cuda/backends/cpu/aligned.hpp"
#include "microgpt_cuda/backends/cpu/coded_block.hpp"
#include "microgpt_cuda/backends/cpu/tile.hpp"
#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/int8.hpp"
#include "microgpt_cuda/model/packing.hpp"

namespace microgpt::detail::cpu {

template <>
class alignas(cache_line) CodedBlock<8, Int8Group::size> {
 public:
  static constexpr int inputs = Int8Group::size;

  /// Throws a ModelError for a weight that needs a larger scale than f16 holds.
  void round(int output, const float* weights) {
    float largest = 0;
    for (int input = 0; input < inputs; ++input) largest = std::max(largest, std::abs(weights[input]));
    const Int8Group group = Int8Group::spanning(largest);
    if (std::isinf(group.scale()))
      throw ModelError(message("a weight of ", largest, " overflows the format w8; run the model in bf16"));
    scales_[output] = group.scale();
    for (int input = 0; input < inputs; ++input)
      codes_[input][output] = static_cast<std::int8_t>(group.code(weights[input]));
  }

  void keep(int output, const CodedGroup& stored) {
    scales_[output] = to_float(stored.scale);
    for (int input = 0; input < inputs; ++input) codes_[input][output] = stored.codes[input];
  }

  float weight(int input, int output) const {
    return static_cast<float>(codes_[input][output]) * scales_[output];
  }

  /// It is exact: a scale has 11 significant bits, and a code 7.
  template <class Set>
  MICROGPT_INLINE Floats<Set> load(unsigned input, int output) const {
    return Floats<Set>::load(&codes_[input][output]) * Floats<Set>::load(scales_ + output);
  }

 private:
  float scales_[band_size];
  std::int8_t codes_[inputs][band_size];
};

}  // namespace microgpt::detail::cpu
