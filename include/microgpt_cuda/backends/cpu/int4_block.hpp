#pragma once

#include <algorithm>
#include <cstdint>

#include "microgpt_cuda/backends/cpu/aligned.hpp"
#include "microgpt_cuda/backends/cpu/coded_block.hpp"
#include "microgpt_cuda/backends/cpu/tile.hpp"
#include "microgpt_cuda/core/int4.hpp"
#include "microgpt_cuda/model/packing.hpp"

namespace microgpt::detail::cpu {

template <int GroupSize>
class alignas(cache_line) CodedBlock<4, GroupSize> {
 public:
  static constexpr int inputs = GroupSize;

  void round(int output, const float* weights) {
    const Int4Group group = group_for(weights);
    set(output, group, [&](int input) { return group.code(weights[input]); });
  }

  void keep(int output, const CodedGroup& stored) {
    set(output, Int4Group::of(to_float(stored.scale), CodedGroup::int4_zero),
        [&](int input) { return static_cast<std::uint32_t>(stored.codes[input] + CodedGroup::int4_zero); });
  }

  float weight(int input, int output) const {
    const std::uint32_t code = codes_[input / codes_per_word][output] >> shift(input) & 15U;
    return (offset + static_cast<float>(code) - offset_zeros_[output]) * scales_[output];
  }

  /// With the bits of `Int4Group::weight`.
  /// It is exact: a scale has 20 significant bits, and what multiplies it 4.
  template <class Set>
  MICROGPT_INLINE Floats<Set> load(unsigned input, int output) const {
    using Words = typename Set::Words;
    struct __attribute__((packed, may_alias)) Stored {
      Words words;
    };
    const Words words = reinterpret_cast<const Stored*>(&codes_[input / codes_per_word][output])->words;
    const Words codes = (words >> shift(input) & 15U) | bits_of_offset;
    const Floats<Set> offset_codes(reinterpret_cast<typename Set::Vector>(codes));
    return (offset_codes - Floats<Set>::load(offset_zeros_ + output)) * Floats<Set>::load(scales_ + output);
  }

 private:
  static constexpr unsigned codes_per_word = 8;
  /// A code in the lowest bits of this float makes it `offset` + code, which saves a conversion.
  static constexpr float offset = 0x1p23F;
  static constexpr std::uint32_t bits_of_offset = 0x4b000000;

  static constexpr unsigned shift(unsigned input) { return input % codes_per_word * 4; }

  static Int4Group group_for(const float* weights) {
    if (inputs <= Int4Search::size) return Int4Group::fitting(weights, inputs);
    float lowest = 0;
    float highest = 0;
    for (int input = 0; input < inputs; ++input) {
      lowest = std::min(lowest, weights[input]);
      highest = std::max(highest, weights[input]);
    }
    return Int4Group::spanning(lowest, highest);
  }

  template <class Code>
  void set(int output, Int4Group group, Code code) {
    scales_[output] = group.scale();
    offset_zeros_[output] = offset + static_cast<float>(group.zero());
    for (int input = 0; input < inputs; ++input)
      codes_[input / codes_per_word][output] |= code(input) << shift(input);
  }

  float scales_[band_size];
  float offset_zeros_[band_size];
  std::uint32_t codes_[inputs / codes_per_word][band_size];
};

}  // namespace microgpt::detail::cpu
