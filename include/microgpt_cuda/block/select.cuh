#pragma once

#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/warp/rank.cuh"

namespace microgpt::detail {

struct SelectScratch {
  static constexpr int digit_bits = 8;
  static constexpr int digits = 1 << digit_bits;
  int counts[digits];
};

/// A rank that exactly `k` tokens are not behind. `for_each(visit)` calls `visit(rank)` for this thread's
/// share of `k` or more different tokens.
///
/// A radix select: each pass over the tokens settles a byte of the answer. It takes up to four passes, and up
/// to eight where logits tie at the cut. Only counts are added atomically, so the result never varies.
template <class ForEach>
__device__ warp::Rank select(ForEach for_each, int k, SelectScratch& scratch) {
  using Bits = unsigned long long;
  constexpr Bits flip = ~Bits{0} >> 1;  // makes a packed rank unsigned, and lower for the token ahead
  constexpr int per_lane = SelectScratch::digits / warp::size;
  Bits settled = 0;
  for (int shift = 64 - SelectScratch::digit_bits;; shift -= SelectScratch::digit_bits) {
    for (int i = block::thread(); i < SelectScratch::digits; i += block::threads()) scratch.counts[i] = 0;
    __syncthreads();
    for_each([&](warp::Rank rank) {
      const Bits digit = (static_cast<Bits>(rank.packed()) ^ flip ^ settled) >> shift;
      if (digit < SelectScratch::digits) atomicAdd(&scratch.counts[digit], 1);
    });
    __syncthreads();

    // Each warp finds for itself the digit where the running count reaches k.
    const int* counts = scratch.counts + warp::lane() * per_lane;
    int mine = 0;
    for (int i = 0; i < per_lane; ++i) mine += counts[i];
    int running = warp::running_sum(mine) - mine;
    int digit = 0;
    int ahead = 0;
    for (int i = 0; i < per_lane; ++i) {
      running += counts[i];
      digit += running < k ? 1 : 0;
      ahead += running < k ? counts[i] : 0;
    }
    digit = warp::sum(digit);
    k -= warp::sum(ahead);
    settled |= static_cast<Bits>(digit) << shift;
    const bool all_wanted = scratch.counts[digit] == k;
    __syncthreads();
    if (all_wanted || shift == 0)
      return warp::Rank::unpack(static_cast<long long>((settled | ((Bits{1} << shift) - 1)) ^ flip));
  }
}

}  // namespace microgpt::detail
