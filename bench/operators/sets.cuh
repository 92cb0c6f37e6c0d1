// An operator's arguments in GPU memory, in many copies, so that no call finds its own in the cache.
#pragma once

#include <algorithm>
#include <cstdint>
#include <random>
#include <type_traits>
#include <vector>

#include "microgpt_cuda/core/elements.hpp"
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/matrix_view.hpp"
#include "microgpt_cuda/core/philox.hpp"
#include "microgpt_cuda/core/resources.cuh"
#include "workloads.hpp"

namespace bench {

using namespace microgpt;

/// The set whose outputs are checked. Every graph reaches it, and nothing but a graph writes to it.
inline constexpr int checked_set = 1;

/// Enough sets for 200 MB of inputs, or where they are tiny, as many as a graph has calls.
inline int sets_for(std::size_t input_bytes) {
  constexpr std::size_t rotation_bytes = 200'000'000;
  return static_cast<int>(std::clamp<std::size_t>(rotation_bytes / input_bytes + 1, checked_set + 1, 1024));
}

/// This thread's place in a grid that has a thread for each element.
__device__ inline std::size_t grid_thread() { return std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; }

inline Grid thread_for_each(std::size_t count, cudaStream_t stream = nullptr) {
  constexpr int threads = 256;
  return {static_cast<int>((count + threads - 1) / threads), threads, 0, stream};
}

/// Turns random bits into a normally distributed element, by the Box-Muller transform.
template <class T>
struct Normal {
  float deviation = 1;

  __device__ T operator()(PhiloxWords bits) const {
    const float radius = sqrtf(-2 * logf((static_cast<float>(bits.x >> 8) + 1) * 0x1p-24F));
    return from_float<T>(deviation * radius * cosf(static_cast<float>(bits.y) * 0x1p-32F * 6.2831853F));
  }
};

template <class T, class Distribution>
__global__ void fill_kernel(T* data, std::size_t count, Distribution distribution, std::uint64_t seed) {
  const std::size_t i = grid_thread();
  const PhiloxWords counter{static_cast<std::uint32_t>(i), static_cast<std::uint32_t>(i >> 32), 0, 0};
  if (i < count) data[i] = distribution(philox(counter, seed));
}

template <class T>
__global__ void column_kernel(T* out, MatrixView<T> matrix, int column) {
  const auto row = static_cast<int>(grid_thread());
  if (row < matrix.rows) out[row] = matrix.row(row)[column];
}

/// Matrices of one shape, each aligned as an allocation of its own would be.
template <class T>
class Sets {
 public:
  /// Not initialised.
  Sets(int sets, int rows, int columns)
      : rows_(rows), columns_(columns), spacing_((size() + 255) / 256 * 256), buffer_(sets * spacing_) {}

  /// Random.
  template <class Distribution>
  Sets(int sets, int rows, int columns, Distribution distribution) : Sets(sets, rows, columns) {
    launch(fill_kernel<T, Distribution>, thread_for_each(buffer_.size()), buffer_.data(), buffer_.size(),
           distribution, std::uint64_t{std::random_device{}()});
  }

  MatrixView<T> operator[](int set) const { return {buffer_.data() + set * spacing_, rows_, columns_}; }

  /// Of one set.
  std::size_t bytes() const { return size() * sizeof(T); }

  /// Makes the checked set NaN, or -1.
  void poison() const {
    check(cudaMemsetAsync((*this)[checked_set].data, 0xff, bytes(), nullptr), "poison an output");
  }

  /// A row of the checked set.
  std::vector<double> row(int index) const { return read((*this)[checked_set].row(index), columns_); }

  /// A column of the checked set.
  std::vector<double> column(int index) const {
    const Buffer<T> gathered(rows_);
    launch(column_kernel<T>, thread_for_each(rows_), gathered.data(), (*this)[checked_set], index);
    return read(gathered.data(), rows_);
  }

 private:
  std::size_t size() const { return static_cast<std::size_t>(rows_) * columns_; }

  static std::vector<double> read(const T* from, int count) {
    std::vector<T> elements(count);
    microgpt::copy(elements.data(), from, elements.size(), nullptr);
    synchronize(nullptr);
    std::vector<double> values(count);
    std::transform(elements.begin(), elements.end(), values.begin(), [](T element) -> double {
      if constexpr (std::is_integral_v<T>) {
        return element;
      } else {
        return to_float(element);
      }
    });
    return values;
  }

  int rows_;
  int columns_;
  std::size_t spacing_;
  Buffer<T> buffer_;
};

}  // namespace bench
