#pragma once

#include <cstddef>

#include "microgpt_cuda/warp/matmul.cuh"
#include "microgpt_cuda/warp/softmax.cuh"

namespace microgpt::warp {

/// A view of one layer's keys and values. It need not be initialised: only appended positions are read.
template <class Heads = int, class HeadSize = int>
struct KvCache {
  float* keys;    ///< [positions, heads, head_size]
  float* values;  ///< [positions, heads, head_size]
  Heads heads;
  HeadSize head_size;

  /// Elements from one position to the next.
  __device__ int stride() const { return heads * head_size; }
  __device__ std::ptrdiff_t offset(int position) const { return std::ptrdiff_t{position} * stride(); }
};

/// Stores a token's `key` and `value`, each [heads, head_size], at `position`.
template <class Heads, class HeadSize>
__device__ void append(KvCache<Heads, HeadSize> cache, int position, const float* key, const float* value) {
  for_each(cache.stride(), [&](int i) {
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
/// Each head gets a group of `Lanes` lanes: a position a lane for the scores, then an element a lane for
/// the weighted sum. The default keeps the warp busy with four heads.
template <int Lanes = 8, class Heads, class HeadSize, class Length>
__device__ void attention(float* out, const float* query, KvCache<Heads, HeadSize> cache, Length length,
                          float* scores) {
  const float scale = rsqrtf(static_cast<float>(cache.head_size));
#pragma unroll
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
    for_each<Lanes>(cache.head_size, [&](int i) {
      if (inside) out[start + i] = dot(weights, cache.values + start + i, seen, cache.stride());
    });
  }
  __syncwarp();
}

}  // namespace microgpt::warp
