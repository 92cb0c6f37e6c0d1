#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <ostream>
#include <vector>

#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/matrix_view.hpp"
#include "microgpt_cuda/core/resources.cuh"
#include "support/checks.hpp"

namespace test {

struct Placement {
  bool aligned = false;  ///< the first row starts at a multiple of 16 bytes, or else one element past one
  int gap = 0;           ///< elements between two rows
};

inline constexpr Placement unaligned{false, 0};
inline constexpr Placement aligned{true, 0};
inline constexpr Placement aligned_gaps{true, 8};
inline constexpr Placement odd_gaps{true, 3};

inline std::ostream& operator<<(std::ostream& stream, Placement placement) {
  return stream << (placement.aligned ? "aligned" : "unaligned") << " with gaps of " << placement.gap;
}

/// Rows on the GPU, with poison before, between and after them. A read there spoils the result, and `bytes`
/// finds a write there. Poison is NaN in each floating-point type, and as an int neither a token nor
/// `no_token`.
class GuardedBytes {
 public:
  using Bytes = std::vector<unsigned char>;

  /// Null `values` leaves the rows poisoned too.
  GuardedBytes(const void* values, std::size_t element, int rows, int columns, Placement placement)
      : rows_(rows),
        width_(element * columns),
        pitch_(element * (columns + placement.gap)),
        guard_(element * (placement.aligned ? 32 : 33)),
        initial_(2 * guard_ + rows_ * pitch_) {
    for (std::size_t i = 0; i < initial_.size(); ++i) initial_[i] = i % 2 == 0 ? 0xdb : 0x7f;
    for (std::size_t row = 0; values != nullptr && row < rows_; ++row)
      std::copy_n(static_cast<const unsigned char*>(values) + row * width_, width_, &initial_[start(row)]);
    buffer_ = microgpt::upload(initial_);
  }

  void* address() const { return buffer_.data() + guard_; }

  /// Puts back what it held at first.
  void reset() const {
    microgpt::copy(buffer_.data(), initial_.data(), initial_.size(), nullptr);
    microgpt::synchronize(nullptr);
  }

  /// The rows, without their gaps.
  Bytes bytes() const {
    Bytes all = microgpt::download(buffer_);
    Bytes rows(rows_ * width_);
    for (std::size_t row = 0; row < rows_; ++row) {
      std::copy_n(&all[start(row)], width_, rows.data() + row * width_);
      std::copy_n(&initial_[start(row)], width_, &all[start(row)]);
    }
    const bool guards_are_untouched = all == initial_;
    CHECK(guards_are_untouched);
    return rows;
  }

 private:
  std::size_t start(std::size_t row) const { return guard_ + row * pitch_; }

  std::size_t rows_, width_, pitch_, guard_;
  Bytes initial_;
  microgpt::Buffer<unsigned char> buffer_;
};

/// GuardedBytes of one type. Those made with no values are outputs, full of poison.
template <class T>
class GuardedArray : public GuardedBytes {
 public:
  explicit GuardedArray(int count, Placement placement = unaligned) : GuardedArray(1, count, placement) {}
  explicit GuardedArray(const std::vector<T>& values, Placement placement = unaligned)
      : GuardedArray(values, 1, static_cast<int>(values.size()), placement) {}
  GuardedArray(int rows, int columns, Placement placement) : GuardedArray({}, rows, columns, placement) {}
  GuardedArray(const std::vector<T>& values, int rows, int columns, Placement placement)
      : GuardedBytes(values.empty() ? nullptr : values.data(), sizeof(T), rows, columns, placement),
        view_{static_cast<T*>(address()), rows, columns, columns + placement.gap} {}

  T* data() const { return view_.data; }
  microgpt::MatrixView<T> view() const { return view_; }

  std::vector<T> read() const {
    const Bytes rows = bytes();
    std::vector<T> values(rows.size() / sizeof(T));
    std::copy(rows.begin(), rows.end(), reinterpret_cast<unsigned char*>(values.data()));
    return values;
  }

 private:
  microgpt::MatrixView<T> view_;
};

using Guarded = GuardedArray<float>;

}  // namespace test
