// A warp's part of one token's attention for one head of a paged cache.
#pragma once

#include "microgpt_cuda/core/pack.cuh"
#include "microgpt_cuda/core/paged_cache.hpp"
#include "microgpt_cuda/warp/attention_parts.cuh"

namespace microgpt::detail {

/// Attention over some positions, where a group of `Lanes` lanes takes a position and each lane eight
/// elements.
template <int Lanes, class T>
class HeadAttention {
 public:
  static constexpr int run = 8;
  static constexpr int depth = sizeof(T) == 2 ? 4 : 2;  // positions that a group has in flight
  /// The positions that a warp takes at a time.
  static constexpr int turn = depth * warp::size / Lanes;

  struct Turn {
    Pack<T, run> keys[depth];
    Pack<T, run> values[depth];
  };

  /// The first of this lane's elements.
  __device__ static int start() { return warp::lane<Lanes>() * run; }

  /// The positions of the turn from `first`, as far as they are below `end`. No other slot is read.
  __device__ static Turn load(const CachedHead<T>& head, int first, int end) {
    const int head_size = head.cache.head_size;
    typename CachedHead<T>::Slot slots[depth];
#pragma unroll
    for (int i = 0; i < depth; ++i) slots[i] = head.at(::min(position(first, i), end - 1));
    Turn loaded;
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      loaded.keys[i] = Pack<T, run>::load(slots[i].key + start(), head_size - start());
      loaded.values[i] = Pack<T, run>::load(slots[i].value + start(), head_size - start());
    }
    return loaded;
  }

  /// `query` is this lane's elements, and zeros past the head's end. `first` is below `end`.
  template <class Query>
  __device__ void add(const Query& query, float scale, const Turn& loaded, int first, int end) {
    float scores[depth];
    float highest = softmax_.highest;
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      float product = 0;
#pragma unroll
      for (int j = 0; j < run; ++j) product += query[j] * loaded.keys[i][j];
      product = warp::sum<Lanes>(product);
      scores[i] = position(first, i) < end ? scale * product : -infinity;
      highest = fmaxf(highest, scores[i]);
    }
    highest = warp::max(highest);
    const float fade = fast_exp2((softmax_.highest - highest) * log2_e);
    softmax_ = {highest, softmax_.total * fade};
#pragma unroll
    for (float& total : sums_) total *= fade;
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      const float weight = fast_exp2((scores[i] - highest) * log2_e);
      softmax_.total += weight;
#pragma unroll
      for (int j = 0; j < run; ++j) sums_[j] += weight * loaded.values[i][j];
    }
  }

  /// Adds up the groups, and writes the warp's part. No barrier.
  __device__ void store(float* part, int head_size) {
#pragma unroll
    for (int distance = Lanes; distance < warp::size; distance *= 2) {
      softmax_.total += __shfl_xor_sync(warp::all_lanes, softmax_.total, distance);
#pragma unroll
      for (float& total : sums_) total += __shfl_xor_sync(warp::all_lanes, total, distance);
    }
#pragma unroll
    for (int j = 0; j < run; ++j) {
      if (warp::lane() < Lanes && start() + j < head_size)
        store_attention(part, start() + j, {softmax_, sums_[j]});
    }
  }

 private:
  __device__ static int position(int first, int i) {
    return first + i * (warp::size / Lanes) + warp::lane() / Lanes;
  }

  warp::SoftmaxSum softmax_;
  float sums_[run] = {};
};

}  // namespace microgpt::detail
