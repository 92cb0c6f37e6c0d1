#pragma once

#include <cstdint>

#include "microgpt_cuda/core/intrinsics.hpp"
#include "microgpt_cuda/core/macros.hpp"

namespace microgpt {

/// Philox's counter, and its result.
struct PhiloxWords {
  std::uint32_t x, y, z, w;
};

/// Philox4x32-10 (Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3"): 128 random bits that
/// depend on `counter` and `key` alone. It has no state, so any thread can make any number at any time.
MICROGPT_HOST_DEVICE inline PhiloxWords philox(PhiloxWords counter, std::uint64_t key) {
  constexpr std::uint32_t first = 0xD2511F53;
  constexpr std::uint32_t second = 0xCD9E8D57;
  auto key_low = static_cast<std::uint32_t>(key);
  auto key_high = static_cast<std::uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const auto [x, y, z, w] = counter;
    counter = {detail::multiply_high(second, z) ^ y ^ key_low, second * z,
               detail::multiply_high(first, x) ^ w ^ key_high, first * x};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return counter;
}

}  // namespace microgpt
