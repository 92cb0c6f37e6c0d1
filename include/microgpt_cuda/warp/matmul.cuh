#pragma once

#include "microgpt_cuda/core/activation.hpp"
#include "microgpt_cuda/core/matrix_view.hpp"
#include "microgpt_cuda/warp/reduce.cuh"

namespace microgpt::warp {

/// The sum of a[i] x b[i x `b_stride`] over `count` elements. Each group of `Lanes` lanes passes its own
/// arguments and gets its own result. With one lane it is no collective, and `a` and `b` may be registers.
///
/// A lane takes four neighbouring elements at a time. They go to four independent sums, which hides an
/// FMA's latency, and they load as one 16-byte word wherever the compiler can see that they are aligned.
template <int Lanes = 1, class Size>
__device__ float dot(const float* a, const float* b, Size count, int b_stride = 1) {
  float sums[4] = {};
#pragma unroll(unrolling<Size>)
  for (int first = 0; first < limit(count); first += 4 * Lanes) {
    if (first >= count) break;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int i = first + 4 * lane<Lanes>() + j;
      if (i < count) sums[j] += a[i] * b[static_cast<std::ptrdiff_t>(i) * b_stride];
    }
  }
  return sum<Lanes>((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// What `matmul` does with a row's product. Any callable of this form will do.

struct Assign {
  __device__ void operator()(float& out, float product) const { out = product; }
};

/// A residual connection.
struct Accumulate {
  __device__ void operator()(float& out, float product) const { out += product; }
};

/// ReLU or its square, with no branch. For another activation, pass a callable that calls `activate`.
struct Rectify {
  bool squared = false;
  __device__ void operator()(float& out, float product) const { out = detail::rectify(product, squared); }
};

/// `out` = `matrix` times the vector `x`, written through `store`. `out` must not overlap the inputs.
///
/// `Lanes` lanes share each row. One lane a row needs no shuffle and is best with 32 rows or more in shared
/// memory. More lanes suit fewer and longer rows, and read global memory in wider pieces.
template <int Lanes = 1, class Rows, class Columns, class Store = Assign>
__device__ void matmul(float* out, MatrixView<const float, Rows, Columns> matrix, const float* x,
                       Store store = {}) {
  constexpr int groups = size / Lanes;
  // Two rows a group at a time where there are that many: loads cannot overtake a store, so they go first.
  constexpr int depth = static_limit<Rows> > groups ? 2 : 1;
#pragma unroll(unrolling<Rows>)
  for (int first = 0; first < limit(matrix.rows); first += depth * groups) {
    const auto row = [&](int i) { return first + i * groups + lane() / Lanes; };
    float products[depth];
#pragma unroll
    for (int i = 0; i < depth; ++i) {  // a group past the end repeats row 0, to stay in the shuffles
      products[i] = dot<Lanes>(matrix.row(row(i) < matrix.rows ? row(i) : 0), x, matrix.columns);
    }
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      if (row(i) < matrix.rows && lane<Lanes>() == 0) store(out[row(i)], products[i]);
    }
  }
  __syncwarp();
}

}  // namespace microgpt::warp
