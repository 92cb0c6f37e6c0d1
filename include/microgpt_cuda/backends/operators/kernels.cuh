// The small kernels that a forward pass needs beside the operators.
#pragma once

#include <type_traits>

#include "microgpt_cuda/block/norm.cuh"
#include "microgpt_cuda/core/activation.hpp"
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/logit_rule.hpp"
#include "microgpt_cuda/core/matrix_view.hpp"
#include "microgpt_cuda/core/pack.cuh"

namespace microgpt::detail::operators {

inline constexpr int row_threads = 256;

/// `Table` is dense, or a class of formats.cuh.
template <class T, class Table = MatrixView<const T>>
struct Embedding {
  Table tokens;
  MatrixView<const T> positions;  ///< or null
  bool norm;
  float epsilon;
  float token_scale;

  /// Writes a token's row of the residual stream, for a whole block. A token at position -1 gets that of
  /// position 0.
  __device__ void operator()(float* out, int width, int token, int position,
                             block::ReduceScratch& scratch) const {
    float squares = 0;
#pragma unroll 4
    for (int i = block::thread(); i < width; i += block::threads()) {
      const float placed =
          positions.data == nullptr ? 0 : to_float(positions.row(position < 0 ? 0 : position)[i]);
      out[i] = token_scale * element(token, i) + placed;
      squares += out[i] * out[i];
    }
    if (!norm) return;
    const float scale = rsqrtf(block::sum(squares, scratch) / static_cast<float>(width) + epsilon);
    for (int i = block::thread(); i < width; i += block::threads()) out[i] *= scale;
  }

  __device__ float element(int token, int i) const {
    if constexpr (std::is_same_v<Table, MatrixView<const T>>) {
      return to_float(tokens.row(token)[i]);
    } else {
      return tokens.eight(token, i / 8 * 8)(i % 8);
    }
  }
};

template <class T, class Table>
__global__ void embed_kernel(MatrixView<float> out, Embedding<T, Table> embed, const int* tokens,
                             const int* positions) {
  const auto row = static_cast<int>(blockIdx.x);
  release_and_await();
  embed(out.row(row), out.columns, tokens[row], positions[row], *shared_memory<block::ReduceScratch>());
}

/// `ops::residual_norm` for the layers that do more where an update joins the residual stream.
template <class T, class Update>
struct Join {
  static constexpr int max_threads = 1024;
  static constexpr int max_width = max_threads * block::Row<1>::run;

  MatrixView<T> normed;
  MatrixView<float> residual;
  MatrixView<const Update> update;
  Norm<T> update_norm;
  Norm<T> norm;
  bool parallel;  ///< whether `norm` takes the stream as it was before the update
};

template <class T, class Update>
__global__ void __launch_bounds__((Join<T, Update>::max_threads)) join_kernel(Join<T, Update> join) {
  constexpr const float* nothing = nullptr;
  const auto row = static_cast<int>(blockIdx.x);
  const int width = join.normed.columns;
  block::ReduceScratch& scratch = *shared_memory<block::ReduceScratch>();
  if (row == 0 && block::thread() == 0) {
    prefetch_elements(join.update_norm.gain, width);
    prefetch_elements(join.norm.gain, width);
  }
  release_and_await();
  block::Row<1> before(width);
  block::Row<1> after(width);
  before.add(join.residual.row(row), nothing);
  after.add(join.update.row(row), nothing);
  after.normalize(join.update_norm, scratch);
  after.add(before);
  after.store(join.residual.row(row));
  if (join.parallel) after = before;
  after.normalize(join.norm, scratch);
  after.store(join.normed.row(row));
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

template <class = void>
__global__ void finish_logits_kernel(MatrixView<float> logits, LogitRule rule, int blocks_per_row) {
  float* row = logits.row(static_cast<int>(blockIdx.x) / blocks_per_row);
  const int i = static_cast<int>(blockIdx.x) % blocks_per_row * row_threads + block::thread();
  release_and_await();
  if (i < logits.columns) row[i] = rule(row[i]);
}

/// A block turns a row of a matrix of formats.cuh into `T`s.
template <class T, class Coded>
__global__ void widen_kernel(MatrixView<T> out, Coded matrix) {
  const auto row = static_cast<int>(blockIdx.x);
  release_and_await();
  for (int column = 8 * block::thread(); column < out.columns; column += 8 * block::threads())
    Pack<T, 8>::of(matrix.eight(row, column)).store(out.row(row) + column, 8);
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
