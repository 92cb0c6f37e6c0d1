#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/elements.hpp"
#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/matrix_view.hpp"
#include "microgpt_cuda/model/matrix.hpp"
#include "microgpt_cuda/model/packing.hpp"

namespace microgpt {

/// Weights [rows, columns] that stay where and as they were stored, such as in a mapped file, until a driver
/// copies them. A vector is one row. A tensor never changes, and its copies share their memory.
class Tensor {
 public:
  /// Some of a tensor's rows.
  struct Part {
    std::shared_ptr<const void> bytes;  ///< at any alignment
    ElementType type = ElementType::f32;
    int rows = 0;
    bool transposed = false;  ///< whether it is stored as [columns, rows]
    std::string name = {};    ///< in its file, for messages
    /// For a mapped file: lets the system take back the memory of some bytes, which can still be read again.
    void (*release)(const void* bytes, std::size_t count) = nullptr;

    // `packing`, `bytes_for` and `address` are for the library's loaders and drivers, and are not promised.

    /// If set, each row is whole blocks of this kind, `type` says nothing, and it is not transposed.
    const detail::Packing* packing = nullptr;

    /// The bytes that hold `count` weights.
    std::size_t bytes_for(std::size_t count) const {
      return packing != nullptr ? count / packing->weights * packing->bytes : count * size_of(type);
    }

    /// Where the weight at `index` of the stored ones is, or the block that starts with it.
    const char* address(std::size_t index) const {
      return static_cast<const char*>(bytes.get()) + bytes_for(index);
    }

    /// Says that these rows, of `columns` elements, will not be read again soon.
    void done_reading(int columns) const {
      if (release != nullptr) release(bytes.get(), bytes_for(static_cast<std::size_t>(rows) * columns));
    }

    /// The element at `index` of the stored ones, as a `T` of their size.
    template <class T>
    T element(std::size_t index) const {
      T stored;
      std::memcpy(&stored, static_cast<const char*>(bytes.get()) + index * sizeof stored, sizeof stored);
      return stored;
    }
  };

  Tensor() = default;
  Tensor(Part part, int columns) : rows_(part.rows), columns_(columns), parts_{std::move(part)} {}

  /// Throws a ModelError if `matrix` does not hold as many values as its shape says.
  Tensor(Matrix matrix) : rows_(matrix.rows), columns_(matrix.columns) {
    if (rows_ < 0 || columns_ < 0 || matrix.values.size() != size()) {
      throw ModelError(
          detail::message("a matrix holds ", matrix.values.size(), " values, not ", rows_, " x ", columns_));
    }
    const auto owner = std::make_shared<const Matrix>(std::move(matrix));
    parts_.push_back({{owner, owner->values.data()}, ElementType::f32, rows_});
  }

  /// The rows of each of `tensors` in turn. All must have the same number of columns.
  static Tensor stack(const std::vector<Tensor>& tensors) {
    Tensor result;
    for (const Tensor& tensor : tensors) {
      if (tensor.columns_ != tensors[0].columns_)
        throw ModelError("tensors of different widths cannot be stacked");
      result.rows_ += tensor.rows_;
      result.columns_ = tensor.columns_;
      result.parts_.insert(result.parts_.end(), tensor.parts_.begin(), tensor.parts_.end());
    }
    return result;
  }

  int rows() const { return rows_; }
  int columns() const { return columns_; }
  std::size_t size() const { return static_cast<std::size_t>(rows_) * columns_; }
  bool empty() const { return size() == 0; }
  const std::vector<Part>& parts() const { return parts_; }

  /// The narrowest format that holds it without loss.
  Format format() const {
    Format widest = parts_.empty() ? Format::dense : Format::w4g32;
    for (const Part& part : parts_)
      widest = std::max(widest, part.packing != nullptr ? part.packing->exact : Format::dense);
    return widest;
  }

  float at(int row, int column) const {
    auto part = parts_.begin();
    for (; row >= part->rows; ++part) row -= part->rows;
    const auto index = part->transposed ? static_cast<std::size_t>(column) * part->rows + row
                                        : static_cast<std::size_t>(row) * columns_ + column;
    if (part->packing != nullptr) {
      float block[detail::Packing::most_weights];
      part->packing->decode(part->address(index), block);
      return block[index % part->packing->weights];
    }
    return with_element(
        part->type, [&](auto stored) { return to_float(part->template element<decltype(stored)>(index)); });
  }

  /// Writes all the rows to `out`, which has this shape, rounding them where `T` is narrower.
  template <class T>
  void copy_to(MatrixView<T> out) const {
    for (const Part& part : parts_) {
      if (part.packing != nullptr) {
        unpack_part(part, out);
      } else {
        with_element(part.type, [&](auto stored) { copy_part<decltype(stored)>(part, out); });
      }
      part.done_reading(columns_);
      out.data = out.row(part.rows);
    }
  }

  Matrix matrix() const {
    Matrix result(rows_, columns_);
    copy_to(MatrixView<float>{result.values.data(), rows_, columns_});
    return result;
  }

 private:
  template <class T>
  void unpack_part(const Part& part, MatrixView<T> out) const {
    const int size = part.packing->weights;
    float block[detail::Packing::most_weights];
    for (int row = 0; row < part.rows; ++row) {
      for (int column = 0; column < columns_; column += size) {
        part.packing->decode(part.address(static_cast<std::size_t>(row) * columns_ + column), block);
        for (int i = 0; i < size; ++i) out.row(row)[column + i] = from_float<T>(block[i]);
      }
    }
  }

  template <class Stored, class T>
  void copy_part(const Part& part, MatrixView<T> out) const {
    const auto element = [&](std::size_t index) {
      const auto stored = part.element<Stored>(index);
      if constexpr (std::is_same_v<Stored, T>) {
        return stored;
      } else {
        return from_float<T>(to_float(stored));
      }
    };
    // A band of rows at a time, so that a transposed part is read in whole cache lines.
    const int band = part.transposed ? 32 : 1;
    const std::size_t down = part.transposed ? 1 : columns_;
    const std::size_t across = part.transposed ? part.rows : 1;
    for (int first = 0; first < part.rows; first += band) {
      for (int column = 0; column < columns_; ++column) {
        for (int row = first; row < std::min(first + band, part.rows); ++row) {
          out.row(row)[column] = element(row * down + column * across);
        }
      }
    }
  }

  int rows_ = 0;
  int columns_ = 0;
  std::vector<Part> parts_;
};

}  // namespace microgpt
