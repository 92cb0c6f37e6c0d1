#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "microgpt_cuda/backends/cpu/aligned.hpp"
#include "microgpt_cuda/backends/cpu/tile.hpp"
#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/int4.hpp"

namespace microgpt::detail::cpu {

/// One group of 4-bit weights for each of a band's outputs.
class alignas(cache_line) Int4Block {
 public:
  static constexpr int most_inputs = Int4Shape{}.group_size;

  /// Rounds `weights`, which lie as [inputs, band_size].
  /// Throws a ModelError for a weight that is infinite, which only rounding to 16 bits can have made it.
  template <class Element>
  Int4Block(const Element* weights, int inputs) {
    for (int output = 0; output < band_size; ++output) {
      float values[most_inputs];
      for (int input = 0; input < inputs; ++input)
        values[input] = to_float(weights[input * band_size + output]);
      const Int4Group group = group_of(values, inputs);
      scales_[output] = group.scale();
      offset_zeros_[output] = offset + static_cast<float>(group.zero());
      for (int input = 0; input < inputs; ++input)
        codes_[input / codes_per_word][output] |= group.code(values[input]) << shift(input);
    }
  }

  /// As `Strided::load`, with the bits of `Int4Group::weight`.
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

  /// Starts loading it into the cache. A processor does that too late by itself, as each word is read 8
  /// times.
  MICROGPT_INLINE void prefetch() const {
    for (std::size_t byte = 0; byte < sizeof *this; byte += cache_line)
      __builtin_prefetch(reinterpret_cast<const char*>(this) + byte);
  }

 private:
  static constexpr unsigned codes_per_word = 8;
  /// A code in the lowest bits of this float makes it `offset` + code, which saves a conversion.
  static constexpr float offset = 0x1p23F;
  static constexpr std::uint32_t bits_of_offset = 0x4b000000;

  static constexpr unsigned shift(unsigned input) { return input % codes_per_word * 4; }

  static Int4Group group_of(const float* values, int count) {
    float lowest = 0;
    float highest = 0;
    for (int i = 0; i < count; ++i) {
      lowest = std::min(lowest, values[i]);
      highest = std::max(highest, values[i]);
    }
    if (std::isinf(lowest) || std::isinf(highest))
      throw ModelError("a weight overflows the 16-bit type beside 4-bit layers; run the model in f32");
    return Int4Group::spanning(lowest, highest);
  }

  float scales_[band_size];
  float offset_zeros_[band_size];
  std::uint32_t codes_[most_inputs / codes_per_word][band_size] = {};
};

}  // namespace microgpt::detail::cpu
