// Arithmetic on a vector register of floats, for any of the instruction sets.
//
// A product that is to be added goes through `multiply_add`. Written as a * b + c it would be fused at one
// level of optimisation, or in one copy of a loop, and rounded twice in another.
#pragma once

#include <cstring>

#include "microgpt_cuda/backends/cpu/instruction_sets.hpp"

namespace microgpt::detail::cpu {

/// `Set::lanes` floats. Operators work lane by lane, and memory may have any alignment.
template <class Set>
struct Floats {
  static constexpr int lanes = Set::lanes;
  using Vector = typename Set::Vector;

  Vector vector;

  Floats() = default;
  /// The same in every lane.
  MICROGPT_INLINE Floats(float value) { Set::fill(vector, value); }
  MICROGPT_INLINE explicit Floats(const Vector& values) : vector(values) {}

  MICROGPT_INLINE static Floats load(const float* from) {
    Floats result;
    result.vector = reinterpret_cast<const Unaligned*>(from)->vector;
    return result;
  }

  /// Widens Half, BFloat16 or signed bytes exactly.
  template <class Element>
  MICROGPT_INLINE static Floats load(const Element* from) {
    Floats result;
    Set::widen(result.vector, from);
    return result;
  }

  MICROGPT_INLINE void store(float* to) const { reinterpret_cast<Unaligned*>(to)->vector = vector; }

  /// For a row that has `left` floats left, which may be fewer than the lanes. Those past its end are zero.
  MICROGPT_INLINE static Floats load(const float* from, int left) {
    if (left >= lanes) return load(from);
    float padded[lanes] = {};
    std::memcpy(padded, from, left * sizeof(float));
    return load(padded);
  }

  MICROGPT_INLINE void store(float* to, int left) const {
    if (left >= lanes) return store(to);
    float padded[lanes];
    store(padded);
    std::memcpy(to, padded, left * sizeof(float));
  }

  MICROGPT_INLINE Floats operator-() const { return Floats(-vector); }
  MICROGPT_INLINE Floats operator+(const Floats& other) const { return Floats(vector + other.vector); }
  MICROGPT_INLINE Floats operator-(const Floats& other) const { return Floats(vector - other.vector); }
  MICROGPT_INLINE Floats operator*(const Floats& other) const { return Floats(vector * other.vector); }
  MICROGPT_INLINE Floats operator/(const Floats& other) const { return Floats(vector / other.vector); }

  /// this x `factor` + `term`, rounded once where the instruction set can.
  MICROGPT_INLINE Floats multiply_add(const Floats& factor, const Floats& term) const {
    Floats result(term.vector);
    Set::add_product(result.vector, vector, factor.vector);
    return result;
  }

  /// NaN stays NaN, and a bound that is NaN is none.
  MICROGPT_INLINE Floats at_least(const Floats& bound) const {
    Floats result(vector);
    Set::raise_to(result.vector, bound.vector);
    return result;
  }

  MICROGPT_INLINE Floats at_most(const Floats& bound) const { return -(-*this).at_least(-bound); }

  /// The sum of the lanes.
  MICROGPT_INLINE float sum() const { return reduce<add>(); }
  MICROGPT_INLINE float highest() const { return reduce<higher>(); }

 private:
  struct __attribute__((packed, may_alias)) Unaligned {
    Vector vector;
  };

  static float add(float a, float b) { return a + b; }
  static float higher(float a, float b) { return a > b ? a : b; }

  /// As a tree, whose steps wait less for one another than a chain's.
  template <float (*Combine)(float, float)>
  MICROGPT_INLINE float reduce() const {
    float tree[2 * lanes];  // node i has the children 2i and 2i + 1
    store(tree + lanes);
    MICROGPT_UNROLL
    for (int node = lanes - 1; node > 0; --node) tree[node] = Combine(tree[2 * node], tree[2 * node + 1]);
    return tree[1];
  }
};

/// The polynomial in `x` with these coefficients, from the highest power down.
template <class Set, int Count>
MICROGPT_INLINE inline Floats<Set> polynomial(const Floats<Set>& x, const float (&coefficients)[Count]) {
  Floats<Set> result = coefficients[0];
  MICROGPT_UNROLL
  for (int i = 1; i < Count; ++i) result = result.multiply_add(x, coefficients[i]);
  return result;
}

/// e^x, good to about 2^-23. It is 0 below -87.7 and infinite above 88.4, and NaN stays NaN.
template <class Set>
MICROGPT_INLINE inline Floats<Set> exponential(const Floats<Set>& x) {
  // e^x = 2^n e^rest, where n is the whole number nearest to x / ln 2.
  // Adding `rounder` drops a float's fraction, and leaves the exponent of 2^n, n + 127, in its lowest bits.
  constexpr float rounder = 0x1.8p23F + 127;
  const Floats<Set> bounded = x.at_least(-88).at_most(89);
  const Floats<Set> rounded = bounded.multiply_add(log2_e, rounder);
  const Floats<Set> n = rounded - rounder;
  const Floats<Set> power(
      reinterpret_cast<typename Set::Vector>(reinterpret_cast<typename Set::Words>(rounded.vector) << 23));

  // ln 2 is split in two, so that the first product is exact.
  const Floats<Set> rest = n.multiply_add(2.12194440e-4F, n.multiply_add(-0.693359375F, bounded));
  constexpr float taylor[] = {1.F / 5040, 1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2, 1, 1};
  return polynomial(rest, taylor) * power;
}

}  // namespace microgpt::detail::cpu
