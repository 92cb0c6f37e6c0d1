#pragma once

#include <cstddef>

#include "microgpt_cuda/warp/lane_attention.cuh"

namespace microgpt::block {

/// Appends a token's key and value to `cache` at `position`, and attends over it: a warp for each head.
/// `qkv` is the query, the key and the value, each [heads, head_size] as `out` is. `scores` is scratch for
/// (`position` + 1) floats for each warp that gets a head.
///
/// All `threads` threads of a one-dimensional block of whole warps call it with the same arguments, after a
/// barrier that made `qkv` visible. It ends with __syncthreads().
template <class Heads, class HeadSize, class Threads>
__device__ void attention(float* out, const float* qkv, warp::KvCache<Heads, HeadSize> cache, int position,
                          Threads threads, float* scores) {
  const int width = cache.heads * cache.head_size;
#pragma unroll 1
  for (int head = warp::index(); head < cache.heads; head += threads / warp::size) {
    const int start = head * cache.head_size;
    const warp::KvCache<Fixed<1>, HeadSize> own{
        cache.keys + start, cache.values + start, {}, cache.head_size, cache.stride};
    warp::append(own, position, qkv + width + start, qkv + 2 * width + start);
    if constexpr (detail::suits_lanes<HeadSize>) {
      detail::attend_by_lanes(out + start, qkv + start, own, position);
    } else {
      float* own_scores = scores + static_cast<std::ptrdiff_t>(warp::index()) * (position + 1);
      const auto attend = [&](auto length) {
        warp::attention<warp::size, 4>(out + start, qkv + start, own, length, own_scores);
      };
      // With a lane for every position, the loops over them unroll away.
      position < warp::size ? attend(AtMost<warp::size>{position + 1}) : attend(position + 1);
    }
  }
  __syncthreads();
}

}  // namespace microgpt::block
