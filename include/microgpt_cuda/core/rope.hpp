#pragma once

#include "microgpt_cuda/core/macros.hpp"

namespace microgpt {

/// Which two elements of a head turn together.
enum class Pairing {
  half_split,   ///< i and i + pairs, as in transformers' Llama and GPT-NeoX
  interleaved,  ///< 2i and 2i + 1, as in GPT-J and llama2.c
};

namespace detail {

/// Whether a pair's elements lie in different halves, and not side by side.
MICROGPT_HOST_DEVICE constexpr bool splits_pairs(Pairing pairing) {
  switch (pairing) {
    case Pairing::half_split:
      return true;
    case Pairing::interleaved:
      break;
  }
  return false;
}

}  // namespace detail

/// Rotary position embedding: pair i turns by position x `frequencies[i]`, a product in fp32.
/// The elements of a head after the first 2 x `pairs` stay as they are. The default turns nothing.
struct Rope {
  const float* frequencies = nullptr;  ///< [pairs]
  int pairs = 0;
  Pairing pairing = Pairing::half_split;
  float amplitude = 1;  ///< multiplies the elements that turn
};

}  // namespace microgpt
