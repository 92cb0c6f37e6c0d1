#pragma once

#include <climits>

#include "microgpt_cuda/core/intrinsics.hpp"
#include "microgpt_cuda/warp/reduce.cuh"

namespace microgpt::warp {

/// A token's place in the order of logits, where the lower id goes first on a tie.
struct Rank {
  int key = INT_MIN;  ///< its logit, as `ordered` gives it; the default is behind every token
  int token = 0;

  __device__ float logit() const { return unordered(key); }
  __device__ bool ahead_of(Rank other) const { return packed() > other.packed(); }

  /// For the first of a row: whether the row has no NaN, and something above minus infinity.
  __device__ bool can_be_drawn() const { return logit() > -detail::infinity; }

  /// One number that is higher for the token ahead.
  __device__ long long packed() const { return key * (1LL << 32) + ~static_cast<unsigned>(token); }
  __device__ static Rank unpack(long long packed) {
    return {static_cast<int>(packed >> 32), static_cast<int>(~static_cast<unsigned>(packed))};
  }
};

/// The one of the lanes' ranks that is ahead of the others.
__device__ inline Rank first(Rank mine) {
  const int key = max(mine.key);
  return {key, min(mine.key == key ? mine.token : INT_MAX)};
}

}  // namespace microgpt::warp
