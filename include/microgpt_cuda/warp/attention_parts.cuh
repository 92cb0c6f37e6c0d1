// Warps and blocks can share one token's attention over a long context: each makes a part with its softmax
// sum and its weighted sums of values, and `merge_attention` puts the parts together.
#pragma once

#include "microgpt_cuda/core/matrix_view.hpp"
#include "microgpt_cuda/warp/softmax.cuh"

namespace microgpt::warp {

/// One element of a head's attention over some positions. The result is `sum` / `softmax.total`.
struct Attended {
  SoftmaxSum softmax;
  float sum = 0;

  __device__ float value() const { return softmax.total == 0 ? 0 : __fdividef(sum, softmax.total); }
};

/// A part in memory: the highest score, the total, and a sum for each element of the head, padded to an even
/// size.
MICROGPT_HOST_DEVICE constexpr int attention_part_size(int head_size) { return (head_size + 3) & -2; }

/// Element `i` over `count` parts that follow one another. A group of `Lanes` lanes shares the parts, and all
/// get the result. `count` is a size as in core/size.hpp.
template <int Lanes = 1, class Count>
__device__ Attended merge_attention(const float* parts, Count count, int head_size, int i) {
  const MatrixView<const float> part{parts, count, attention_part_size(head_size)};
  float highest = -detail::infinity;
  for_each<Lanes>(count, [&](int p) { highest = fmaxf(highest, part.row(p)[0]); });
  highest = max<Lanes>(highest);
  float total = 0;
  float weighted = 0;
#pragma unroll(unrolling<Count>)
  for (int first = 0; first < limit(count); first += Lanes) {
    if (Lanes == 1 && first >= count) break;
    // Lanes that share the parts take no branch, so that all their loads go out together.
    const bool inside = first + lane<Lanes>() < count;
    const float* sums = part.row(inside ? first + lane<Lanes>() : 0);
    const float fade = relative_probability(sums[0], highest, 1);
    const float2 faded{fade * sums[1], fade * sums[2 + i]};
    total += inside ? faded.x : 0;
    weighted += inside ? faded.y : 0;
  }
  return {{highest, sum<Lanes>(total)}, sum<Lanes>(weighted)};
}

}  // namespace microgpt::warp

namespace microgpt::detail {

/// Writes element `i` of a part.
__device__ inline void store_attention(float* part, int i, warp::Attended attended) {
  part[2 + i] = attended.sum;
  if (i > 0) return;
  part[0] = attended.softmax.highest;
  part[1] = attended.softmax.total;
}

}  // namespace microgpt::detail
