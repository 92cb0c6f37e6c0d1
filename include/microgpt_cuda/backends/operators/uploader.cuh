// Bringing a tensor to the GPU. It goes up as it is stored, and the GPU converts, transposes and rounds it.
// Only a file's packed blocks are opened on the host, so that no kernel knows them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "microgpt_cuda/backends/operators/formats.cuh"
#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/model/weights.hpp"

namespace microgpt::detail::operators {

/// Rounds `count` stored elements to their places in `out`. A stored row has `length`, and is a column if
/// `transposed`.
template <class T>
__global__ void place_kernel(MatrixView<T> out, const void* stored, ElementType type, int count, int length,
                             bool transposed) {
  const int i = static_cast<int>(blockIdx.x) * block::threads() + block::thread();
  if (i >= count) return;
  float value = 0;
  switch (type) {
    case ElementType::f32:
      value = static_cast<const float*>(stored)[i];
      break;
    case ElementType::f16:
      value = to_float(static_cast<const Half*>(stored)[i]);
      break;
    case ElementType::bf16:
      value = to_float(static_cast<const BFloat16*>(stored)[i]);
      break;
  }
  (transposed ? out.row(i % length)[i / length] : out.row(i / length)[i % length]) = from_float<T>(value);
}

/// A block takes a row, and a thread a group.
template <class Coded, class T>
__global__ void round_kernel(Coded out, MatrixView<const T> weights) {
  const auto row = static_cast<int>(blockIdx.x);
  for (int group = block::thread(); group < pieces(weights.columns, Coded::group_size);
       group += block::threads())
    out.round(row, group, weights.row(row));
}

/// The same for a file's groups, which are those of the rows from `first_row`.
template <class Coded>
__global__ void put_kernel(Coded out, MatrixView<const CodedGroup> groups, int first_row) {
  const auto row = static_cast<int>(blockIdx.x);
  for (int group = block::thread(); group < groups.columns; group += block::threads())
    out.put(first_row + row, group, groups.row(row)[group]);
}

template <class T>
class MICROGPT_LOCAL Uploader {
 public:
  /// What it must have room for, in elements.
  struct Needs {
    std::size_t staged = 0;
    std::size_t rounded = 0;

    void add(const Product<T>& out, const Tensor& tensor) {
      staged = std::max(staged, std::min(tensor.size(), most_staged));
      if (out.is_coded() && !keeps_codes(out.format, tensor)) rounded = std::max(rounded, size_of(out));
    }

    std::size_t bytes() const { return sizeof(float) * staged + sizeof(T) * rounded; }
  };

  Uploader(Needs needs, cudaStream_t stream)
      : stream_(stream), staging_(sizeof(float) * needs.staged), unrounded_(needs.rounded) {}

  /// `out` is all zeros.
  void fill(MatrixView<T> out, const Tensor& tensor) {
    int row = 0;
    for (const Tensor::Part& part : tensor.parts()) {
      fill({out.row(row), part.rows, tensor.columns(), out.stride}, part);
      row += part.rows;
    }
  }

  /// The same for a coded product.
  void fill(const Product<T>& out, const Tensor& tensor) {
    with_coded(out, [&](const auto& coded) {
      keeps_codes(out.format, tensor) ? put(coded, tensor) : round(coded, out, tensor);
    });
  }

 private:
  static constexpr std::size_t most_staged = std::size_t{1} << 23;  // elements, and more than any row has

  static std::size_t size_of(const Product<T>& product) {
    return static_cast<std::size_t>(product.weights.rows) * product.weights.columns;
  }

  /// Calls `send(first, count)` for as many of `rows` stored rows, of `length` elements, as can be staged.
  template <class Send>
  static void in_batches(int rows, int length, Send send) {
    const auto at_once = static_cast<int>(most_staged / std::max(length, 1));
    for (int first = 0; first < rows && length > 0; first += at_once)
      send(first, std::min(at_once, rows - first));
  }

  /// The copy has left `bytes` on return, since they are not pinned.
  void stage(const void* bytes, std::size_t count) {
    copy(staging_.data(), static_cast<const char*>(bytes), count, stream_);
  }

  void fill(MatrixView<T> out, const Tensor::Part& part) {
    constexpr int threads = 256;
    const int length = part.transposed ? out.rows : out.columns;
    in_batches(part.transposed ? out.columns : out.rows, length, [&](int first, int rows) {
      const int count = rows * length;
      const char* stored = part.address(static_cast<std::size_t>(first) * length);
      if (part.packing != nullptr) {
        decoded_.resize(count);
        for (int i = 0; i < count; i += part.packing->weights, stored += part.packing->bytes)
          part.packing->decode(stored, &decoded_[i]);
        stage(decoded_.data(), sizeof(float) * count);
      } else {
        stage(stored, part.bytes_for(count));
      }
      MatrixView<T> from_first = out;
      from_first.data = part.transposed ? out.data + first : out.row(first);
      launch(place_kernel<T>, {pieces(count, threads), threads, 0, stream_}, from_first, staging_.data(),
             part.packing != nullptr ? ElementType::f32 : part.type, count, length, part.transposed);
    });
    part.done_reading(out.columns);
  }

  template <class Coded>
  void round(const Coded& coded, const Product<T>& out, const Tensor& tensor) {
    const MatrixView<T> dense{unrounded_.data(), out.weights.rows, out.weights.columns};
    fill_bytes(dense.data, 0, size_of(out), stream_);
    fill(dense, tensor);
    launch(round_kernel<Coded, T>, {dense.rows, warp::size, 0, stream_}, coded, dense);
  }

  template <class Coded>
  void put(const Coded& coded, const Tensor& tensor) {
    const int columns = tensor.columns();
    int row = 0;
    for (const Tensor::Part& part : tensor.parts()) {
      in_batches(part.rows, columns, [&](int first, int rows) {
        const MatrixView<const CodedGroup> staged{reinterpret_cast<const CodedGroup*>(staging_.data()), rows,
                                                  columns / Int8Group::size};
        const char* stored = part.address(static_cast<std::size_t>(first) * columns);
        groups_.resize(static_cast<std::size_t>(rows) * staged.columns);
        for (std::size_t i = 0; i < groups_.size(); ++i)
          groups_[i] = part.packing->group(stored + i * part.packing->bytes);
        stage(groups_.data(), sizeof(CodedGroup) * groups_.size());
        launch(put_kernel<Coded>, {rows, warp::size, 0, stream_}, coded, staged, row + first);
      });
      part.done_reading(columns);
      row += part.rows;
    }
  }

  cudaStream_t stream_;
  Buffer<char> staging_;
  Buffer<T> unrounded_;  // a matrix on its way to codes
  std::vector<float> decoded_;
  std::vector<CodedGroup> groups_;
};

}  // namespace microgpt::detail::operators
