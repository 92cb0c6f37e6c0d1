// The forward pass in one thread's registers, for a few streams at once: each weight that is fetched then
// serves them all. Every product is an explicit fmaf, so a stream's bits do not depend on which one it is.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "microgpt_cuda/micro/shape.hpp"
#include "microgpt_cuda/micro/thread/weights.hpp"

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

/// Each stream's `sums` += its `inputs` x `weights`.
/// The registers cannot deliver three new operands a cycle. Going back and forth over the streams leaves each
/// fmaf an operand of the last one, which the GPU still holds.
template <int Streams, int In, int Out>
__device__ __forceinline__ void add_products(float (&sums)[Streams][Out], const float (&inputs)[Streams][In],
                                             const float (&weights)[In][Out]) {
#pragma unroll
  for (int in = 0; in < In; ++in) {
#pragma unroll
    for (int out = 0; out < Out; ++out) {
#pragma unroll
      for (int turn = 0; turn < Streams; ++turn) {
        const int s = out % 2 == 0 ? turn : Streams - 1 - turn;
        sums[s][out] = fmaf(inputs[s][in], weights[in][out], sums[s][out]);
      }
    }
  }
}

/// Attention of the token whose table entry is `own`, over itself and the `count` entries in `earlier`.
/// The lean build counts scores from the token's own, and the general build from the highest.
template <Build Kind, class Shape>
__device__ __forceinline__ void attend(float* out, const Start<Shape>& start, const KeyValue<Shape>* table,
                                       int own, const std::uint16_t* earlier, int count) {
  constexpr int size = Shape::head_size;
  const auto score = [&](int entry, int head, float offset) {
    return dot<size>(start.query + head * size, table[entry].key + head * size, offset);
  };
  float reference[Shape::heads];
  float total[Shape::heads];
#pragma unroll
  for (int head = 0; head < Shape::heads; ++head) {
    const float own_score = reference[head] = start.own_score[head];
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
                                        const Constants<Shape>& constants, const Mlp<Shape>& mlp,
                                        bool squared, float epsilon) {
  constexpr int width = Shape::width;
  add_products(x, attended, constants.attention_output);
  float normed[Streams][width];
#pragma unroll
  for (int s = 0; s < Streams; ++s) {
    const float scale = fast_rsqrt(fmaf(dot<width>(x[s], x[s]), 1.F / width, epsilon));
#pragma unroll
    for (int i = 0; i < width; ++i) normed[s][i] = scale * x[s][i];
  }
#pragma unroll 1  // stays in the instruction cache
  for (const auto& group : mlp.groups) {
    float hidden[Streams][group_size] = {};
    add_products(hidden, normed, group.up);
#pragma unroll
    for (int s = 0; s < Streams; ++s) {
#pragma unroll
      for (float& value : hidden[s]) value = rectify(value, squared);
    }
    add_products(x, hidden, group.down);
  }
}

}  // namespace microgpt::detail::threaded
