#pragma once

#include <cstddef>

#include "microgpt_cuda/warp/attention.cuh"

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
  // A head of 16 elements is summed in one pass with two lanes for each, and a smaller one with more.
  constexpr int lanes_per_sum = static_limit<HeadSize> > 8 ? 2 : 4;
  const int width = cache.heads * cache.head_size;
  float* own_scores = scores + static_cast<std::ptrdiff_t>(warp::index()) * (position + 1);
#pragma unroll 1
  for (int head = warp::index(); head < cache.heads; head += threads / warp::size) {
    const int start = head * cache.head_size;
    const warp::KvCache<Fixed<1>, HeadSize> own{
        cache.keys + start, cache.values + start, {}, cache.head_size, cache.stride};
    warp::append(own, position, qkv + width + start, qkv + 2 * width + start);
    const auto attend = [&](auto length) {
      warp::attention<warp::size, lanes_per_sum>(out + start, qkv + start, own, length, own_scores);
    };
    // With a lane for every position, the loops over them unroll away.
    position < warp::size ? attend(AtMost<warp::size>{position + 1}) : attend(position + 1);
  }
  __syncthreads();
}

}  // namespace microgpt::block
