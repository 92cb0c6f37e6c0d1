#pragma once

#include <cstddef>

#include "microgpt_cuda/warp/matmul.cuh"
#include "microgpt_cuda/warp/softmax.cuh"

namespace microgpt::warp {

/// A view of one layer's keys and values. It need not be initialised: only appended positions are read.
template <class Heads = int, class HeadSize = int>
struct KvCache {
  float* keys;    ///< [positions, heads, head_size]
  float* values;  ///< the same
  Heads heads;
  HeadSize head_size;
  int stride;  ///< elements from one position to the next: heads x head_size or more

  __device__ std::ptrdiff_t offset(int position) const { return std::ptrdiff_t{position} * stride; }
};

/// Stores a token's `key` and `value`, each [heads, head_size], at `position`.
template <class Heads, class HeadSize>
__device__ void append(KvCache<Heads, HeadSize> cache, int position, const float* key, const float* value) {
  for_each(cache.heads * cache.head_size, [&](int i) {
    const float2 pair{key[i], value[i]};  // both loads go ahead of the stores
    cache.keys[cache.offset(position) + i] = pair.x;
    cache.values[cache.offset(position) + i] = pair.y;
  });
  __syncwarp();
}

/// Causal attention of one token over the first `length` positions of `cache`, its own being the last.
/// `query` and `out` are [heads, head_size] and must not overlap. `scores` is scratch for
/// heads x limit(length) floats.
///
/// Each head gets a group of `Lanes` lanes: a position a lane for the scores, then `LanesPerSum` lanes
/// for each element of the weighted sum. The defaults suit four heads and a short context.
template <int Lanes = 8, int LanesPerSum = 1, class Heads, class HeadSize, class Length>
__device__ void attention(float* out, const float* query, KvCache<Heads, HeadSize> cache, Length length,
                          float* scores) {
  const float scale = rsqrtf(static_cast<float>(cache.head_size));
#pragma unroll(unrolling<Heads>)
  for (int first = 0; first < limit(cache.heads); first += size / Lanes) {
    const bool inside = first + lane() / Lanes < cache.heads;
    const int head = inside ? first + lane() / Lanes : 0;
    const Length seen{inside ? length : 0};  // a group with no head only keeps up with the shuffles
    const int start = head * cache.head_size;
    float* weights = scores + static_cast<std::ptrdiff_t>(head) * limit(length);

    for_each<Lanes>(seen, [&](int position) {
      weights[position] =
          scale * dot(query + start, cache.keys + cache.offset(position) + start, cache.head_size);
    });
    softmax<Lanes>(weights, seen);
#pragma unroll(unrolling<HeadSize>)
    for (int done = 0; done < limit(cache.head_size); done += Lanes / LanesPerSum) {
      const int i = done + lane<Lanes>() / LanesPerSum;
      const bool wanted = inside && i < cache.head_size;
      const float* values = cache.values + start + (wanted ? i : 0);
      const float total = dot<LanesPerSum>(weights, values, seen, cache.stride);
      if (wanted && lane<LanesPerSum>() == 0) out[start + i] = total;
    }
  }
  __syncwarp();
}

}  // namespace microgpt::warp
