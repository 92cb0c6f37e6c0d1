#pragma once

#include <cstdint>

#include "microgpt_cuda/core/macros.hpp"

namespace microgpt {

/// Philox's counter, and its result.
struct PhiloxWords {
  std::uint32_t x, y, z, w;
};

/// Philox4x32-10 (Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3"): 128 random bits that
/// depend on `counter` and `key` alone. It has no state, so any thread can make any number at any time.
MICROGPT_HOST_DEVICE constexpr PhiloxWords philox(PhiloxWords counter, std::uint64_t key) {
  auto key_low = static_cast<std::uint32_t>(key);
  auto key_high = static_cast<std::uint32_t>(key >> 32);
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * counter.x;
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * counter.z;
    counter = {
        static_cast<std::uint32_t>(second >> 32) ^ counter.y ^ key_low, static_cast<std::uint32_t>(second),
        static_cast<std::uint32_t>(first >> 32) ^ counter.w ^ key_high, static_cast<std::uint32_t>(first)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return counter;
}

}  // namespace microgpt
