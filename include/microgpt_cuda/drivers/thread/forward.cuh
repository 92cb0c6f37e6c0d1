// The forward pass in one thread's registers, for a few streams at once: each weight that is fetched then
// serves them all. Every product is an explicit fmaf, so a stream's bits do not depend on which one it is.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "microgpt_cuda/drivers/shape.hpp"
#include "microgpt_cuda/drivers/thread/weights.hpp"

namespace microgpt::detail::threaded {

template <int Count>
__device__ __forceinline__ float dot(const float* a, const float* b, float sum = 0) {
#pragma unroll
  for (int i = 0; i < Count; ++i) sum = fmaf(a[i], b[i], sum);
  return sum;
}

/// `sums` += `scale` x `values`.
template <int Count>
__device__ __forceinline__ void add_scaled(float* sums, float scale, const float* values) {
#pragma unroll
  for (int i = 0; i < Count; ++i) sums[i] = fmaf(scale, values[i], sums[i]);
}

/// Attention of the token whose table entry is `own`, over itself and the `count` entries in `earlier`.
/// The lean build counts scores from the token's own, and the general build from the highest.
template <Build Kind, class Shape>
__device__ __forceinline__ void attend(float* out, const float* query, const KeyValue<Shape>* table, int own,
                                       const std::uint16_t* earlier, int count) {
  constexpr int size = Shape::head_size;
  const auto score = [&](int entry, int head, float offset) {
    return dot<size>(query + head * size, table[entry].key + head * size, offset);
  };
  float reference[Shape::heads];
  float total[Shape::heads];
#pragma unroll
  for (int head = 0; head < Shape::heads; ++head) {
    const float own_score = reference[head] = score(own, head, 0);
    if (Kind == Build::general) {
      for (int seen = 0; seen < count; ++seen)
        reference[head] = fmaxf(reference[head], score(earlier[seen], head, 0));
    }
    total[head] = Kind == Build::general ? fast_exp2(own_score - reference[head]) : 1;
#pragma unroll
    for (int i = head * size; i < (head + 1) * size; ++i) out[i] = total[head] * table[own].value[i];
  }
#pragma unroll 1
  for (int seen = 0; seen < count; ++seen) {
    const int entry = earlier[seen];
#pragma unroll
    for (int head = 0; head < Shape::heads; ++head) {
      const float weight = fast_exp2(score(entry, head, -reference[head]));
      total[head] += weight;
      add_scaled<size>(out + head * size, weight, table[entry].value + head * size);
    }
  }
#pragma unroll
  for (int i = 0; i < Shape::width; ++i) out[i] *= fast_reciprocal(total[i / size]);
}

/// Adds attention's projection and then the MLP to each stream's residual `x`.
template <int Streams, class Shape>
__device__ __forceinline__ void project(float (&x)[Streams][Shape::width],
                                        const float (&attended)[Streams][Shape::width],
                                        const Projection<Shape>& projection, const Products<Shape>& weights,
                                        Activation activation, float epsilon) {
  constexpr int width = Shape::width;
#pragma unroll
  for (int in = 0; in < width; ++in) {
#pragma unroll
    for (int s = 0; s < Streams; ++s) add_scaled<width>(x[s], attended[s][in], projection.rows[in]);
  }
  float normed[Streams][width];
#pragma unroll
  for (int s = 0; s < Streams; ++s) {
    const float scale = fast_rsqrt(fmaf(dot<width>(x[s], x[s]), 1.F / width, epsilon));
#pragma unroll
    for (int i = 0; i < width; ++i) normed[s][i] = scale * x[s][i];
  }
#pragma unroll 4  // enough to hide the loop, and few enough to stay in the instruction cache
  for (int unit = 0; unit < Shape::mlp_width; ++unit) {
#pragma unroll
    for (int s = 0; s < Streams; ++s) {
      const float hidden = rectify(activation, dot<width>(normed[s], weights.hidden[unit].up));
      add_scaled<width>(x[s], hidden, weights.hidden[unit].down);
    }
  }
}

}  // namespace microgpt::detail::threaded
