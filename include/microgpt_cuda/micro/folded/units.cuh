// The first half of a folded step: from a token, through attention, to one unit a thread (see weights.hpp).
#pragma once

#include "microgpt_cuda/micro/folded/weights.hpp"
#include "microgpt_cuda/warp/lanes.cuh"

namespace microgpt::detail::folded {

/// One thread's part of attention and of the first product. Its weights and its KV cache are registers,
/// so `position` must be a constant wherever a member is inlined.
///
/// Lane i works on head i % heads, and does all of that head's attention by itself: over a short context,
/// the repeated arithmetic takes less time than the shuffles that would share it out. The lane then has its
/// head's part of several units, and one round of independent shuffles gives each lane the rest of its own.
///
/// A step is `prepare`, `look_up`, `unit` and `keep_key`. They are apart so that the kernel can put the first
/// and the last, which nothing is waiting for, where the warp would be idle.
template <class Shape, bool SubtractMaximum>
class Units {
  static constexpr int heads = Shape::heads;
  static constexpr int head_size = Shape::head_size;

 public:
  /// This thread makes unit `index`, which must equal its lane modulo `group_size`.
  __device__ Units(const FoldedWeights<Shape>& weights, int index) : index_(index) {
#pragma unroll
    for (int partner = 0; partner < heads; ++partner) {
      load_head(weights_[partner], weights.attention_to_unit[index ^ partner]);
    }
  }

  /// Loads what depends on the position alone.
  __device__ __forceinline__ void prepare(const Images<Shape>& place) {
    load_head(place_value_, place.value);
    place_unit_ = place.unit[index_];
  }

  /// Loads what the step needs first.
  __device__ __forceinline__ void look_up(const TokenTable<Shape>& token, int position) {
    load_head(query_, token.query[position]);
    own_score_ = token.own_score[position][warp::lane<heads>()];
  }

  /// This thread's unit, before any activation. The whole warp calls it.
  __device__ __forceinline__ float unit(const TokenTable<Shape>& token, int position) {
    scales_ = token.scales[position];
#pragma unroll
    for (int i = 0; i < head_size; ++i) {
      values_[position][i] = scales_.attention * (token.images.value[start() + i] + place_value_[i]);
    }
    float attended[head_size];
    const float total = attend(attended, position);
    const float share = position == 0 ? 1 : fast_reciprocal(total);

    float result = scales_.residual * (token.images.unit[index_] + place_unit_);
#pragma unroll
    for (int partner = 0; partner < heads; ++partner) {
      float part = weights_[partner][0] * attended[0];
#pragma unroll
      for (int i = 1; i < head_size; ++i) part += weights_[partner][i] * attended[i];
      result += partner == 0 ? part * share : __shfl_xor_sync(warp::all_lanes, part * share, partner);
    }
    return result;
  }

  /// Caches the step's key, which only later steps need: its own score came from the table.
  __device__ __forceinline__ void keep_key(const TokenTable<Shape>& token, const Images<Shape>& place,
                                           int position) {
#pragma unroll
    for (int i = 0; i < head_size; ++i) {
      keys_[position][i] = scales_.attention * (token.images.key[start() + i] + place.key[start() + i]);
    }
  }

 private:
  /// The first element of this lane's head.
  __device__ static int start() { return warp::lane<heads>() * head_size; }

  __device__ __forceinline__ static void load_head(float* head, const float* row) {
#pragma unroll
    for (int i = 0; i < head_size; ++i) head[i] = row[start() + i];
  }

  /// Sums the values under softmax weights that are not normalised yet, and returns the weights' total.
  /// Scores count from the token's own, whose weight is therefore 1 unless the maximum is subtracted.
  __device__ __forceinline__ float attend(float* attended, int position) const {
    float scores[Shape::context];
    float highest = 0;
#pragma unroll
    for (int seen = 0; seen < Shape::context; ++seen) {
      if (seen >= position) continue;
      scores[seen] = -own_score_;
#pragma unroll
      for (int i = 0; i < head_size; ++i) scores[seen] += query_[i] * keys_[seen][i];
      if (SubtractMaximum) highest = fmaxf(highest, scores[seen]);
    }
    float total = SubtractMaximum && position > 0 ? fast_exp2(-highest) : 1;
#pragma unroll
    for (int i = 0; i < head_size; ++i) attended[i] = total * values_[position][i];
#pragma unroll
    for (int seen = 0; seen < Shape::context; ++seen) {
      if (seen >= position) continue;
      const float weight = fast_exp2(scores[seen] - highest);
      total += weight;
#pragma unroll
      for (int i = 0; i < head_size; ++i) attended[i] += weight * values_[seen][i];
    }
    return total;
  }

  int index_;
  float weights_[heads][head_size];  // row p: from this lane's head to the unit of lane ^ p
  float keys_[Shape::context][head_size];
  float values_[Shape::context][head_size];

  // Of the step in progress.
  float place_value_[head_size];
  float place_unit_;
  float query_[head_size];
  float own_score_;
  Scales scales_;
};

}  // namespace microgpt::detail::folded
