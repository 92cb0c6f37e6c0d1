// The small kernels that a forward pass needs beside the operators.
#pragma once

#include "microgpt_cuda/block/reduce.cuh"
#include "microgpt_cuda/core/activation.hpp"
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/matrix_view.hpp"
#include "microgpt_cuda/core/pack.cuh"

namespace microgpt::detail::operators {

inline constexpr int row_threads = 256;

template <class T>
struct Embedding {
  MatrixView<const T> tokens;
  MatrixView<const T> positions;  ///< or null
  bool norm;
  float epsilon;

  /// Writes a token's row of the residual stream, for a whole block. A token at position -1 gets that of
  /// position 0.
  __device__ void operator()(float* out, int width, int token, int position,
                             block::ReduceScratch& scratch) const {
    float squares = 0;
#pragma unroll 4
    for (int i = block::thread(); i < width; i += block::threads()) {
      const float placed =
          positions.data == nullptr ? 0 : to_float(positions.row(position < 0 ? 0 : position)[i]);
      out[i] = to_float(tokens.row(token)[i]) + placed;
      squares += out[i] * out[i];
    }
    if (!norm) return;
    const float scale = rsqrtf(block::sum(squares, scratch) / static_cast<float>(width) + epsilon);
    for (int i = block::thread(); i < width; i += block::threads()) out[i] *= scale;
  }
};

template <class T>
__global__ void embed_kernel(MatrixView<float> out, Embedding<T> embed, const int* tokens,
                             const int* positions) {
  const auto row = static_cast<int>(blockIdx.x);
  release_and_await();
  embed(out.row(row), out.columns, tokens[row], positions[row], *shared_memory<block::ReduceScratch>());
}

/// `hidden` = activation(`up`), times the second half of `up` if that is twice as wide. `hidden` may be `up`.
template <class T, class Up>
__global__ void activate_kernel(MatrixView<T> hidden, MatrixView<const Up> up, Activation activation,
                                int blocks_per_row) {
  const int row = static_cast<int>(blockIdx.x) / blocks_per_row;
  const int first =
      (static_cast<int>(blockIdx.x) % blocks_per_row * row_threads + block::thread()) * pack_size<T>;
  const int count = hidden.columns - first;
  const bool gated = up.columns > hidden.columns;
  release_and_await();
  const auto gates = Pack<Up, pack_size<T>>::load(up.row(row) + first, count);
  const auto units = Pack<Up, pack_size<T>>::load(up.row(row) + hidden.columns + first, gated ? count : 0);
  Pack<T>::of([&](int i) {
    return activate(activation, gates[i]) * (gated ? units[i] : 1);
  }).store(hidden.row(row) + first, count);
}

/// A block copies one of the `listed` rows.
template <class T>
__global__ void gather_kernel(MatrixView<T> out, MatrixView<const T> rows, const int* listed) {
  const auto row = static_cast<int>(blockIdx.x);
  release_and_await();
  for (int i = block::thread(); i < out.columns; i += block::threads())
    out.row(row)[i] = rows.row(listed[row])[i];
}

/// What follows a decode projection. One type serves every product, so that its kernels are compiled only
/// once.
template <class T>
struct Epilogue {
  MatrixView<T> out = {};
  const T* bias = nullptr;
  bool activated = false;
  Activation activation = {};
  MatrixView<float> floats = {};  ///< in place of `out`, as for logits

  __device__ void operator()(int token, int output, float product) const {
    if (bias != nullptr) product += to_float(bias[output]);
    if (floats.data != nullptr) {
      floats.row(token)[output] = product;
    } else {
      out.row(token)[output] = from_float<T>(activated ? activate(activation, product) : product);
    }
  }

  /// The same for the tokens from `first` on.
  Epilogue from(int first) const {
    Epilogue rest = *this;
    if (out.data != nullptr) rest.out.data = out.row(first);
    if (floats.data != nullptr) rest.floats.data = floats.row(first);
    return rest;
  }
};

}  // namespace microgpt::detail::operators
