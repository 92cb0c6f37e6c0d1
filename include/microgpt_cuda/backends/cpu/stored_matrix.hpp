#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

#include "microgpt_cuda/backends/cpu/aligned.hpp"
#include "microgpt_cuda/backends/cpu/int4_block.hpp"
#include "microgpt_cuda/backends/cpu/tile.hpp"
#include "microgpt_cuda/core/size.hpp"
#include "microgpt_cuda/model/tensor.hpp"

namespace microgpt::detail::cpu {

/// Reads a band's weights, as [inputs, band_size], on their way in from main memory.
template <class Element>
struct Streamed {
  /// How many elements ahead it prefetches, which makes a single token's pass about a tenth faster.
  static constexpr int lead = 4096 / sizeof(Element);

  const Element* weights;

  /// As `Strided::load`.
  template <class Set>
  MICROGPT_INLINE Floats<Set> load(int input, int output) const {
    const Element* from = weights + input * band_size + output;
    if (output * sizeof(Element) % cache_line == 0) __builtin_prefetch(from + lead);
    return Floats<Set>::load(from);
  }
};

/// Weights [outputs, inputs] that are kept in any element type or in 4 bits, and read as floats. Its copies
/// share their memory. It is cut into bands of rows, each stored column by column, which is the order that a
/// Tile reads them in. Rows of zeros fill up the last band.
class StoredMatrix {
 public:
  /// A band is read in blocks, which stay in the nearest cache. In 4 bits each row of a block is a group.
  static constexpr int block_columns = Int4Block::most_inputs;

  StoredMatrix() = default;
  StoredMatrix(const Tensor& tensor, ElementType type)
      : rows_(tensor.rows()), columns_(tensor.columns()), type_(type) {
    with_element(type, [&](auto element) { store<decltype(element)>(tensor); });
  }

  int rows() const { return rows_; }
  int bands() const { return pieces(rows_, band_size); }

  /// The width of the block that starts at column `first`.
  int block_width(int first) const { return std::min(block_columns, columns_ - first); }

  /// Calls `reader.read(weights)` with that block of a band, as something with a `load` like Strided's.
  template <class Reader>
  MICROGPT_INLINE void read_block(int band, int first, const Reader& reader) const {
    if (int4_blocks_) {
      const Int4Block* block =
          &(*int4_blocks_)[band * pieces(columns_, block_columns) + first / block_columns];
      if (block != &int4_blocks_->back()) block[1].prefetch();
      return reader.read(*block);
    }
    switch (type_) {
      case ElementType::f32:
        return reader.read(Streamed<float>{column<float>(band, first)});
      case ElementType::f16:
        return reader.read(Streamed<Half>{column<Half>(band, first)});
      case ElementType::bf16:
        return reader.read(Streamed<BFloat16>{column<BFloat16>(band, first)});
    }
  }

  /// Rounds 16-bit weights on to 4 bits, after which they can only be read in blocks.
  void quantize() {
    const auto blocks = std::make_shared<std::vector<Int4Block>>();
    blocks->reserve(static_cast<std::size_t>(bands()) * pieces(columns_, block_columns));
    with_element(type_, [&](auto element) {
      for (int band = 0; band < bands(); ++band) {
        for (int first = 0; first < columns_; first += block_columns)
          blocks->push_back({column<decltype(element)>(band, first), block_width(first)});
      }
    });
    int4_blocks_ = blocks;
    elements_.reset();
  }

  void add_row_to(float* x, int row) const {
    with_element(type_, [&](auto element) {
      const auto* stored = column<decltype(element)>(row / band_size, 0) + row % band_size;
      for (int i = 0; i < columns_; ++i) x[i] += to_float(stored[i * band_size]);
    });
  }

 private:
  template <class T>
  T* column(int band, int index) const {
    return static_cast<T*>(elements_.get()) + (static_cast<std::size_t>(band) * columns_ + index) * band_size;
  }

  template <class T>
  void store(const Tensor& tensor) {
    elements_ =
        aligned_zeros<T>(static_cast<std::size_t>(bands()) * band_size * columns_ + Streamed<T>::lead);
    tensor.copy_to(MatrixView<T>{column<T>(0, 0), rows_, columns_});
    for (int band = 0; band < bands(); ++band) {
      const std::vector<T> by_rows(column<T>(band, 0), column<T>(band + 1, 0));
      for (int index = 0; index < columns_; ++index) {
        for (int row = 0; row < band_size; ++row)
          column<T>(band, index)[row] = by_rows[row * columns_ + index];
      }
    }
  }

  int rows_ = 0;
  int columns_ = 0;
  ElementType type_ = ElementType::f32;
  std::shared_ptr<void> elements_;
  std::shared_ptr<const std::vector<Int4Block>> int4_blocks_;  // in place of the elements, band by band
};

}  // namespace microgpt::detail::cpu
