// The types that tensors are stored in: float, Half and BFloat16. All arithmetic is done in float.
// The two 16-bit types are our own so that host code needs no CUDA header; they have the bits of CUDA's.
#pragma once

#include <cstdint>
#include <type_traits>

#include "microgpt_cuda/core/intrinsics.hpp"
#include "microgpt_cuda/core/macros.hpp"

struct __half;         // NOLINT(readability-identifier-naming)
struct __nv_bfloat16;  // NOLINT(readability-identifier-naming)

namespace microgpt {

/// IEEE 754's binary16, or f16.
struct Half {
  std::uint16_t bits;
};

/// The upper half of a float, or bf16.
struct BFloat16 {
  std::uint16_t bits;
};

/// One of the three, chosen at run time.
enum class ElementType { f32, f16, bf16 };

constexpr const char* name(ElementType type) {
  switch (type) {
    case ElementType::f32:
      return "f32";
    case ElementType::f16:
      return "f16";
    case ElementType::bf16:
      return "bf16";
  }
  return "unknown";
}

constexpr int size_of(ElementType type) {
  switch (type) {
    case ElementType::f16:
    case ElementType::bf16:
      return 2;
    case ElementType::f32:
      break;
  }
  return 4;
}

/// Returns `use(T{})` for the `T` that `type` stands for.
template <class Use>
decltype(auto) with_element(ElementType type, Use use) {
  switch (type) {
    case ElementType::f16:
      return use(Half{});
    case ElementType::bf16:
      return use(BFloat16{});
    case ElementType::f32:
      break;
  }
  return use(float{});
}

MICROGPT_HOST_DEVICE inline float to_float(float value) { return value; }
MICROGPT_HOST_DEVICE inline float to_float(Half value) { return detail::half_to_float(value.bits); }
MICROGPT_HOST_DEVICE inline float to_float(BFloat16 value) {
  return detail::bit_cast<float>(static_cast<std::uint32_t>(value.bits) << 16);
}

/// The nearest `T`, and the even one on a tie.
template <class T>
MICROGPT_HOST_DEVICE T from_float(float value) {
  if constexpr (std::is_same_v<T, Half>) {
    return {detail::float_to_half(value)};
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return {detail::float_to_bfloat(value)};
  } else {
    static_assert(std::is_same_v<T, float>, "an element is a float, a Half or a BFloat16");
    return value;
  }
}

/// `value` as it would be read back from a `T`.
template <class T>
MICROGPT_HOST_DEVICE float rounded_to(float value) {
  return to_float(from_float<T>(value));
}

// An array of one of CUDA's 16-bit types, as an array of ours.
MICROGPT_HOST_DEVICE inline Half* elements(__half* data) { return reinterpret_cast<Half*>(data); }
MICROGPT_HOST_DEVICE inline const Half* elements(const __half* data) {
  return reinterpret_cast<const Half*>(data);
}
MICROGPT_HOST_DEVICE inline BFloat16* elements(__nv_bfloat16* data) {
  return reinterpret_cast<BFloat16*>(data);
}
MICROGPT_HOST_DEVICE inline const BFloat16* elements(const __nv_bfloat16* data) {
  return reinterpret_cast<const BFloat16*>(data);
}

}  // namespace microgpt
