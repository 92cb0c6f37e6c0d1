// Device functions take each size as an `int`, a `Fixed<N>` or an `AtMost<N>`. One body therefore serves
// run-time shapes, and unrolls to straight-line code where the compiler knows more.
#pragma once

#include "microgpt_cuda/core/macros.hpp"

namespace microgpt {

/// A size that is known at compile time.
template <int N>
struct Fixed {
  MICROGPT_HOST_DEVICE constexpr operator int() const { return N; }
};

/// A run-time size with a compile-time limit: `value` must not exceed `N`.
template <int N>
struct AtMost {
  int value;
  MICROGPT_HOST_DEVICE constexpr operator int() const { return value; }
};

/// The compile-time limit of a kind of size, or 0 where there is none.
template <class Size>
inline constexpr int static_limit = 0;
template <int N>
inline constexpr int static_limit<Fixed<N>> = N;
template <int N>
inline constexpr int static_limit<AtMost<N>> = N;

/// The bound for a loop over `size` elements: a constant wherever the type has one.
template <class Size>
MICROGPT_HOST_DEVICE constexpr int limit(Size size) {
  return static_limit<Size> > 0 ? static_limit<Size> : static_cast<int>(size);
}

/// How far to unroll a loop over a kind of size: all the way, or for a run-time size not at all. Such loops
/// are mostly short, and the code for a partly unrolled one's remainder would take longer than the loop.
template <class Size>
inline constexpr int unrolling = static_limit<Size> > 0 ? static_limit<Size> : 1;

/// How many pieces of `piece` elements cover `count` elements.
MICROGPT_HOST_DEVICE constexpr int pieces(int count, int piece) { return (count + piece - 1) / piece; }

MICROGPT_HOST_DEVICE constexpr int round_up(int count, int piece) { return pieces(count, piece) * piece; }

/// One of `count` equal shares of some work, such as a block's among those that read one row.
struct Share {
  int index = 0;
  int count = 1;
};

}  // namespace microgpt
