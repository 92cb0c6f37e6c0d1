// The second half of a folded step: from one unit a thread to one logit a lane (see weights.hpp).
//
// Each group of 16 threads turns its 16 units into a term for every token, and posts it on a board:
//
//   hidden groups     relu(unit)  times Head Down
//   residual groups   unit        times Head
//   square groups     unit^2      times 1 / width: the mean square that the MLP's norm needs
//
// The three kinds differ only in numbers held in registers. So all warps run the same instructions, which
// keeps the unrolled loop inside the instruction cache, and none waits long for another.
#pragma once

#include "microgpt_cuda/micro/folded/weights.hpp"
#include "microgpt_cuda/micro/shape.hpp"
#include "microgpt_cuda/warp/lanes.cuh"

namespace microgpt::detail::folded {

/// A square group repeats the units of a residual group.
template <class Shape>
inline constexpr int square_threads = unit_count<Shape> - first_residual_unit<Shape>;
template <class Shape>
inline constexpr int busy_threads = unit_count<Shape> + square_threads<Shape>;
template <class Shape>
inline constexpr int model_warps = pieces(busy_threads<Shape>, warp::size);

/// The unit that this thread makes. Threads that only fill up the last warp repeat the first units.
template <class Shape>
__device__ int own_unit() {
  const auto thread = static_cast<int>(threadIdx.x);
  return thread < unit_count<Shape> ? thread : (thread - square_threads<Shape>) % unit_count<Shape>;
}

/// The token that a lane stands for. Lanes past the vocabulary repeat the last one, so they need no mask.
__device__ inline int token_of(int lane, const KernelConfig& config) {
  return min(lane, config.vocabulary - 1);
}

/// One step's terms. A warp's two groups sit side by side, so a lane reads both with one load.
template <class Shape>
struct alignas(16) Board {
  float terms[model_warps<Shape>][warp::size][2];

  /// This lane's logit plus `offset`, once every warp has posted.
  __device__ __forceinline__ float logit(Activation activation, float offset) const {
    const float scale = fast_rsqrt(sum<unit_count<Shape>, busy_threads<Shape>>());
    return fmaf(activation == Activation::relu2 ? scale * scale : scale, sum<0, first_residual_unit<Shape>>(),
                sum<first_residual_unit<Shape>, unit_count<Shape>>() + offset);
  }

 private:
  /// The terms of the groups from thread `Begin` up to thread `End`, added as a tree.
  template <int Begin, int End>
  __device__ __forceinline__ float sum() const {
    constexpr int middle = Begin + (End - Begin) / (2 * group_size) * group_size;
    if constexpr (middle == Begin) {
      return terms[Begin / warp::size][warp::lane()][Begin / group_size % 2];
    } else {
      return sum<Begin, middle>() + sum<middle, End>();
    }
  }
};

/// One thread's part of the second product: its group's 16 units times the weights of two tokens.
/// Two tokens a thread halve the loads, and shared memory's bandwidth is what bounds this stage.
template <class Shape>
class Terms {
 public:
  /// With `relative`, the logits are less that of token 0, which changes no draw.
  __device__ Terms(const FoldedWeights<Shape>& weights, const KernelConfig& config, bool relative) {
    const auto thread = static_cast<int>(threadIdx.x);
    const bool hidden = thread < first_residual_unit<Shape>;
    const bool square = thread >= unit_count<Shape>;
    floor_ = hidden ? 0 : -infinity;
    squared_ = square || (hidden && config.activation == Activation::relu2) ? 1 : 0;
    bias_ = thread / group_size == unit_count<Shape> / group_size ? config.norm_epsilon : 0;
#pragma unroll
    for (int i = 0; i < group_size; ++i) {
      const float* row = weights.unit_to_logit[own_unit<Shape>() - warp::lane<group_size>() + i];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const float weight = row[token_of(lane_of(half), config)] - (relative ? row[0] : 0);
        weights_[half][i] = square ? 1.F / Shape::width : weight;
      }
    }
  }

  /// The whole warp calls it. `exchange` is shared memory with a float for each thread of the block.
  __device__ __forceinline__ void post(Board<Shape>& board, float unit, float* exchange) const {
    exchange[threadIdx.x] = fmaxf(unit, floor_) * fmaf(squared_, unit, 1 - squared_);
    __syncwarp();
    const float* units = exchange + threadIdx.x / group_size * group_size;
    float sums[2][2] = {{bias_, 0}, {bias_, 0}};
#pragma unroll
    for (int i = 0; i < group_size; ++i) {
#pragma unroll
      for (int half = 0; half < 2; ++half) sums[half][i % 2] += weights_[half][i] * units[i];
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      board.terms[threadIdx.x / warp::size][lane_of(half)][warp::lane() / group_size] =
          sums[half][0] + sums[half][1];
    }
  }

 private:
  /// The lane that will read this thread's first or second term.
  __device__ static int lane_of(int half) { return half * group_size + warp::lane<group_size>(); }

  float weights_[2][group_size];
  float floor_;    // 0 for ReLU
  float squared_;  // 1 or 0; as a factor it is faster than as a condition
  float bias_;     // epsilon, in the first square group
};

}  // namespace microgpt::detail::folded
