// Attention for one small head, whose size is fixed. A lane takes a position, and holds all of its key and
// value. So nothing passes between the lanes but the highest score, and the sums at the end.
#pragma once

#include <cfloat>

#include "microgpt_cuda/warp/attention.cuh"

namespace microgpt::detail {

/// Whether a head's size is fixed, and divides a warp's.
template <class HeadSize>
inline constexpr bool suits_lanes = false;
template <int Size>
inline constexpr bool suits_lanes<Fixed<Size>> = warp::size % Size == 0;

/// Adds up each of the `Size` values over the warp, and gives a lane the sum of number `lane()` x `Size` /
/// 32. In each round a lane hands half of its values to another, so all take about one shuffle each.
template <int Size>
__device__ float sum_each(const float (&values)[Size]) {
  static_assert(warp::size % Size == 0);
  float kept[Size];
#pragma unroll
  for (int i = 0; i < Size; ++i) kept[i] = values[i];
#pragma unroll
  for (int half = Size / 2; half > 0; half /= 2) {
    const int distance = half * warp::size / Size;
    const bool keeps_upper = (warp::lane() & distance) != 0;
#pragma unroll
    for (int i = 0; i < Size / 2; ++i) {
      if (i >= half) break;
      const float lower = kept[i];
      const float upper = kept[i + half];
      kept[i] = (keeps_upper ? upper : lower) +
                __shfl_xor_sync(warp::all_lanes, keeps_upper ? lower : upper, distance);
    }
  }
  return warp::sum<warp::size / Size>(kept[0]);
}

/// For a warp: attends over the positions of `cache` up to `last`, 32 at a time. No barrier.
template <int Size>
__device__ void attend_by_lanes(float* out, const float* query, warp::KvCache<Fixed<1>, Fixed<Size>> cache,
                                int last) {
  const float scale = log2_e * rsqrtf(static_cast<float>(Size));
  float highest = -FLT_MAX;  // finite, in case the first scores are all minus infinity
  float total = 0;
  float sums[Size] = {};
  const auto add = [&](int first) {
    const int position = first + warp::lane();
    const auto offset = cache.offset(min(position, last));  // a lane past the last repeats it, with no weight
    const float product = warp::dot(query, cache.keys + offset, cache.head_size);
    const float score = position <= last ? scale * product : -infinity;
    const float higher = fmaxf(highest, warp::max(score));
    const float fade = fast_exp2(highest - higher);
    const float weight = fast_exp2(score - higher);
    highest = higher;
    total = first == 0 ? weight : fmaf(total, fade, weight);
#pragma unroll
    for (int i = 0; i < Size; ++i) {
      const float term = weight * cache.values[offset + i];
      sums[i] = first == 0 ? term : fmaf(sums[i], fade, term);
    }
  };
  add(0);  // apart, since it has nothing to fade and is often the only one
#pragma unroll 1
  for (int first = warp::size; first <= last; first += warp::size) add(first);
  const float result = sum_each(sums) * fast_reciprocal(warp::sum(total));
  if (warp::lane<warp::size / Size>() == 0) out[warp::lane() * Size / warp::size] = result;
}

}  // namespace microgpt::detail
