#include "microgpt_cuda/core/philox.hpp"

#include <array>

#include "support/catch.hpp"

namespace {
using Words = std::array<std::uint32_t, 4>;

Words philox(microgpt::PhiloxWords counter, std::uint64_t key) {
  const auto [x, y, z, w] = microgpt::philox(counter, key);
  return {x, y, z, w};
}
}  // namespace

TEST_CASE("Philox gives Random123's known answers") {
  CHECK(philox({0, 0, 0, 0}, 0) == Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(philox({~0U, ~0U, ~0U, ~0U}, ~0ULL) == Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822) ==
        Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}
