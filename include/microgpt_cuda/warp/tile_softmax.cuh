// The softmax of flash attention, for a tile of 16 queries whose scores lie in a warp's registers as
// `warp::mma` leaves them: a lane has two neighbours in every eight, of rows `quad()` and `quad()` + 8.
#pragma once

#include <cfloat>
#include <climits>

#include "microgpt_cuda/warp/attention_parts.cuh"
#include "microgpt_cuda/warp/mma.cuh"
#include "microgpt_cuda/warp/reduce.cuh"

namespace microgpt::warp {

/// The tokens that a warp takes, and the positions that one product covers.
inline constexpr int flash_tile = 16;

}  // namespace microgpt::warp

namespace microgpt::detail {

/// Which positions some rows of queries see.
struct Sight {
  int position;    ///< the first row's
  int window = 0;  ///< how many positions a row sees, its own included; 0 for all
  int ahead = 1;   ///< from one row's position to the next: 1 for tokens, and 0 for the heads of one token

  /// The first row's earliest.
  __device__ int earliest() const { return window == 0 ? 0 : ::max(0, position - window + 1); }
  __device__ int first_tile() const { return earliest() / warp::flash_tile * warp::flash_tile; }
  __device__ Sight from_row(int row) const { return {position + ahead * row, window, ahead}; }

  /// Sets the scores that a row must not see to minus infinity. They are those of the positions from `first`.
  template <int Eights>
  __device__ void hide(float (&scores)[Eights][4], int first) const {
    const unsigned reach = window == 0 ? INT_MAX : window;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int to_mine =
          from_row(warp::quad() + row * warp::quads).position - first - 2 * warp::lane<warp::quad_size>();
#pragma unroll
      for (int i = 0; i < 2 * Eights; ++i) {
        const auto distance = static_cast<unsigned>(to_mine - (i / 2 * 8 + i % 2));  // huge for a later one
        if (distance >= reach) scores[i / 2][2 * row + i % 2] = -infinity;
      }
    }
  }
};

/// A running maximum and total for each of a lane's two rows.
class TileSoftmax {
 public:
  /// Turns `scores` into the weights 2 ^ (`scale` x score - maximum), and brings the weighted `sums` so far
  /// to the new maximum. `scale` is above 0.
  template <int Eights, int SumEights>
  __device__ void weigh(float (&scores)[Eights][4], float (&sums)[SumEights][4], float scale) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float highest = -infinity;
#pragma unroll
      for (int i = 0; i < 2 * Eights; ++i) highest = fmaxf(highest, scores[i / 2][2 * row + i % 2]);
      highest = fmaxf(highest_[row], scale * warp::max<warp::quad_size>(highest));
      const float fade = fast_exp2(highest_[row] - highest);
      highest_[row] = highest;
      total_[row] *= fade;
#pragma unroll
      for (int i = 0; i < 2 * Eights; ++i) {
        float& score = scores[i / 2][2 * row + i % 2];
        total_[row] += score = fast_exp2(fmaf(score, scale, -highest));
      }
#pragma unroll
      for (int i = 0; i < 2 * SumEights; ++i) sums[i / 2][2 * row + i % 2] *= fade;
    }
  }

  /// A collective.
  __device__ warp::SoftmaxSum of_row(int row) const {
    return {highest_[row] * ln_2, warp::sum<warp::quad_size>(total_[row])};
  }

 private:
  float highest_[2] = {-FLT_MAX, -FLT_MAX};  // finite, since a share may have nothing that a row can see
  float total_[2] = {};
};

}  // namespace microgpt::detail
