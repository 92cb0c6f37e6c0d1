#include "microgpt_cuda/core/elements.hpp"

#include <cfloat>

#include "support/checks.hpp"

using namespace microgpt;

namespace {

/// A 16-bit type by its definition: a sign, an exponent and a fraction.
template <class T>
struct BitFormat {
  static constexpr int fraction_bits = std::is_same_v<T, Half> ? 10 : 7;
  static constexpr int bias = std::is_same_v<T, Half> ? 15 : 127;
  static constexpr int sign = 0x8000;
  static constexpr int infinity = (2 * bias + 1) << fraction_bits;

  /// For bits with no sign. Those of infinity give the power of two that follows the largest number.
  static double magnitude(int bits) {
    const int exponent = bits >> fraction_bits;
    const double fraction = std::ldexp(bits % (1 << fraction_bits), -fraction_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
  }

  /// Whether `value` rounds to `bits`, and its negative to theirs.
  static bool rounds(float value, int bits) {
    return from_float<T>(value).bits == bits && from_float<T>(-value).bits == (bits | sign);
  }
};

}  // namespace

TEMPLATE_TEST_CASE("every 16-bit pattern widens to the number that it stands for", "", Half, BFloat16) {
  using Format = BitFormat<TestType>;
  for (int bits = 0; bits < 1 << 16; ++bits) {
    const int rest = bits % Format::sign;
    const float value = to_float(TestType{static_cast<std::uint16_t>(bits)});
    const double magnitude = rest == Format::infinity ? HUGE_VAL : Format::magnitude(rest);
    const bool right = rest > Format::infinity
                           ? std::isnan(value)
                           : std::abs(value) == magnitude && std::signbit(value) == (bits != rest);
    if (!right) FAIL("the bits " << bits << " give " << value);
  }
}

TEMPLATE_TEST_CASE("a float narrows to the nearest number, and to the even one on a tie", "", Half,
                   BFloat16) {
  using Format = BitFormat<TestType>;
  for (int bits = 0; bits < Format::infinity; ++bits) {  // from the denormals to the tie that overflows
    const auto exact = static_cast<float>(Format::magnitude(bits));
    const auto tie = static_cast<float>((Format::magnitude(bits) + Format::magnitude(bits + 1)) / 2);
    const bool right = Format::rounds(exact, bits) && Format::rounds(std::nextafter(tie, 0.F), bits) &&
                       Format::rounds(tie, bits + bits % 2) &&
                       Format::rounds(std::nextafter(tie, HUGE_VALF), bits + 1);
    if (!right) FAIL("rounding is wrong between the bits " << bits << " and the next");
  }
}

TEMPLATE_TEST_CASE("narrowing overflows to infinity, underflows to zero and keeps NaN", "", Half, BFloat16) {
  using Format = BitFormat<TestType>;
  CHECK(Format::rounds(FLT_MAX, Format::infinity));
  CHECK(Format::rounds(HUGE_VALF, Format::infinity));
  CHECK(Format::rounds(0x1p-149F, 0));
  for (const std::uint32_t bits : {0x7fc00000U, 0x7f800001U, 0x7fffffffU, 0xff800001U, 0xffffffffU})
    CHECK(std::isnan(rounded_to<TestType>(detail::bit_cast<float>(bits))));
}

TEST_CASE("well-known numbers have their well-known bits") {
  CHECK(from_float<Half>(1).bits == 0x3c00);
  CHECK(from_float<Half>(65504).bits == 0x7bff);
  CHECK(from_float<Half>(1e5F).bits == 0x7c00);
  CHECK(from_float<Half>(1.F / 3).bits == 0x3555);
  CHECK(from_float<BFloat16>(-2).bits == 0xc000);
  CHECK(from_float<BFloat16>(3.14159265F).bits == 0x4049);
  CHECK(rounded_to<float>(0.1F) == 0.1F);
}
