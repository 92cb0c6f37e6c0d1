#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "microgpt_cuda/backends/cpu/aligned.hpp"
#include "microgpt_cuda/backends/cpu/int4_block.hpp"
#include "microgpt_cuda/backends/cpu/int8_block.hpp"
#include "microgpt_cuda/backends/cpu/pool.hpp"
#include "microgpt_cuda/backends/cpu/tile.hpp"
#include "microgpt_cuda/core/size.hpp"
#include "microgpt_cuda/model/weights.hpp"

namespace microgpt::detail::cpu {

/// How far ahead the readers prefetch, which makes a single token's pass about a tenth faster.
inline constexpr std::size_t lead_bytes = 4096;

/// Reads a band's weights, as [inputs, band_size], on their way in from main memory.
template <class Element>
struct Streamed {
  static constexpr int lead = lead_bytes / sizeof(Element);

  const Element* weights;

  /// As `Strided::load`.
  template <class Set>
  MICROGPT_INLINE Floats<Set> load(int input, int output) const {
    const Element* from = weights + input * band_size + output;
    if (output * sizeof(Element) % cache_line == 0) __builtin_prefetch(from + lead);
    return Floats<Set>::load(from);
  }
};

/// The same for weights in a row of blocks, each of which holds one group for every output.
template <class Block>
struct StreamedGroups {
  static constexpr int lead = lead_bytes / sizeof(Block) + 1;

  const Block* blocks;

  template <class Set>
  MICROGPT_INLINE Floats<Set> load(unsigned input, int output) const {
    constexpr std::size_t bytes_of_input = sizeof(Block) / Block::inputs;
    if (output == 0)
      __builtin_prefetch(reinterpret_cast<const char*>(blocks) + lead_bytes + input * bytes_of_input);
    return blocks[input / Block::inputs].template load<Set>(input % Block::inputs, output);
  }
};

/// Weights [outputs, inputs] that are kept in any element type or format, and read as floats. Its copies
/// share their memory. It is cut into bands of rows, each stored column by column, which is the order that a
/// Tile reads them in. Zeros fill up the last band, and a row's last group.
class StoredMatrix {
 public:
  /// A band is read in blocks, which stay in the nearest cache and hold whole groups.
  static constexpr int block_columns = 128;

  StoredMatrix() = default;
  StoredMatrix(const Tensor& tensor, ElementType type)
      : rows_(tensor.rows()), columns_(tensor.columns()), type_(type) {
    with_element(type, [&](auto element) { store<decltype(element)>(tensor); });
  }

  /// Unless `format` keeps the tensor's own codes, its weights are rounded to `type` and then to `format`.
  /// Throws a ModelError for one that overflows either.
  StoredMatrix(const Tensor& tensor, ElementType type, Format format, Pool& pool)
      : rows_(tensor.rows()), columns_(tensor.columns()), type_(type), format_(format) {
    if (format == Format::dense) {
      *this = {tensor, type};
      return;
    }
    with_codes(format, [&](auto bits, auto group_size) {
      using Block = CodedBlock<bits, group_size>;
      elements_ = aligned_zeros<Block>(first_group<Block>(bands()) + StreamedGroups<Block>::lead);
      if (keeps_codes(format, tensor)) return keep_codes<Block>(tensor);
      with_element(type, [&](auto element) { round<Block, decltype(element)>(tensor, pool); });
    });
  }

  int rows() const { return rows_; }
  int bands() const { return pieces(rows_, band_size); }

  /// The width of the block that starts at column `first`.
  int block_width(int first) const { return std::min(block_columns, columns_ - first); }

  /// Calls `reader.read(weights)` with that block of a band, as something with a `load` like Strided's.
  template <class Reader>
  MICROGPT_INLINE void read_block(int band, int first, const Reader& reader) const {
    if (format_ != Format::dense) return with_codes(format_, ReadCodes<Reader>{*this, band, first, reader});
    switch (type_) {
      case ElementType::f32:
        return reader.read(Streamed<float>{column<float>(band, first)});
      case ElementType::f16:
        return reader.read(Streamed<Half>{column<Half>(band, first)});
      case ElementType::bf16:
        return reader.read(Streamed<BFloat16>{column<BFloat16>(band, first)});
    }
  }

  void add_row_to(float* x, int row) const {
    const int band = row / band_size;
    const int output = row % band_size;
    if (format_ == Format::dense) {
      return with_element(type_, [&](auto element) {
        for (int i = 0; i < columns_; ++i) x[i] += to_float(column<decltype(element)>(band, i)[output]);
      });
    }
    with_codes(format_, [&](auto bits, auto group_size) {
      using Block = CodedBlock<bits, group_size>;
      for (int i = 0; i < columns_; ++i) x[i] += group<Block>(band, i)->weight(i % Block::inputs, output);
    });
  }

 private:
  template <class Reader>
  struct ReadCodes {
    const StoredMatrix& matrix;
    int band;
    int first;
    const Reader& reader;

    template <int Bits, int GroupSize>
    MICROGPT_INLINE void operator()(Fixed<Bits> /*bits*/, Fixed<GroupSize> /*group_size*/) const {
      static_assert(block_columns % GroupSize == 0);
      using Block = CodedBlock<Bits, GroupSize>;
      reader.read(StreamedGroups<Block>{matrix.group<Block>(band, first)});
    }
  };

  template <class T>
  T* column(int band, int index) const {
    return static_cast<T*>(elements_.get()) + (static_cast<std::size_t>(band) * columns_ + index) * band_size;
  }

  template <class Block>
  std::size_t first_group(int band) const {
    return static_cast<std::size_t>(band) * pieces(columns_, Block::inputs);
  }

  /// The one that holds the column at `index`.
  template <class Block>
  Block* group(int band, int index) const {
    return static_cast<Block*>(elements_.get()) + first_group<Block>(band) + index / Block::inputs;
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

  template <class Block>
  void keep_codes(const Tensor& tensor) {
    if constexpr (Block::inputs == Int8Group::size) {
      int row = 0;
      for (const Tensor::Part& part : tensor.parts()) {
        for (std::size_t own = 0; own < static_cast<std::size_t>(part.rows); ++own, ++row) {
          for (int first = 0; first < columns_; first += Block::inputs) {
            group<Block>(row / band_size, first)
                ->keep(row % band_size, part.packing->group(part.address(own * columns_ + first)));
          }
        }
        part.done_reading(columns_);
      }
    }
  }

  template <class Block, class T>
  void round(const Tensor& tensor, Pool& pool) {
    std::vector<T> elements(tensor.size());
    const MatrixView<T> dense{elements.data(), rows_, columns_};
    tensor.copy_to(dense);
    constexpr int cost_of_a_weight = 16;  // in multiplications
    pool.split(bands(), std::int64_t{cost_of_a_weight} * band_size * columns_, [&](int first, int end) {
      for (int row = first * band_size; row < std::min(end * band_size, rows_); ++row)
        round_row<Block>(row, dense.row(row));
    });
  }

  template <class Block, class T>
  void round_row(int row, const T* elements) {
    for (int first = 0; first < columns_; first += Block::inputs) {
      float weights[Block::inputs] = {};
      for (int i = 0; i < std::min(Block::inputs, columns_ - first); ++i)
        weights[i] = to_float(elements[first + i]);
      if (std::any_of(weights, weights + Block::inputs, [](float weight) { return std::isinf(weight); })) {
        throw ModelError(message("a weight overflows ", name(type_), " on its way to the format ",
                                 name(format_), "; run the model in f32"));
      }
      group<Block>(row / band_size, first)->round(row % band_size, weights);
    }
  }

  int rows_ = 0;
  int columns_ = 0;
  ElementType type_ = ElementType::f32;
  Format format_ = Format::dense;
  std::shared_ptr<void> elements_;  // or the format's blocks, band by band
};

}  // namespace microgpt::detail::cpu
