// All that the GPU's backends know of the formats that keep weights as codes. Each is a `CodedMatrix`, with:
//
//   code_words, group_words   the room that the first so many rows take, in whole tiles of 16
//   reader                    for the decode projection
//   round                     fills one group from a row of weights, with the same bits as the CPU backend
//   put                       fills one group from a file's codes
//   eight                     gives eight neighbours in a row as floats
#pragma once

#include <cstddef>
#include <cstdint>

#include "microgpt_cuda/backends/operators/product.hpp"
#include "microgpt_cuda/model/packing.hpp"
#include "microgpt_cuda/warp/int4_weights.cuh"
#include "microgpt_cuda/warp/int8_weights.cuh"

namespace microgpt::detail::operators {

/// Eight weights of a row that is whole packs, and zeros past its end.
template <class T>
__device__ Pack<T> eight_of(const T* row, int column, int columns) {
  return column < columns ? *reinterpret_cast<const Pack<T>*>(row + column) : Pack<T>{};
}

/// And a group of 32.
template <class T>
__device__ void load_group(float (&group)[32], const T* row, int column, int columns) {
#pragma unroll
  for (int i = 0; i < 32; ++i) group[i] = eight_of(row, column + i / 8 * 8, columns)[i % 8];
}

template <int Bits, int GroupSize>
class CodedMatrix;

template <int GroupSize>
class CodedMatrix<4, GroupSize> {
  static_assert(Int4Shape::tile_rows == Coding::tile_rows && 4 * Int4Shape::tile_words == Coding::tile_bytes);

 public:
  static constexpr int group_size = GroupSize;

  MICROGPT_HOST_DEVICE CodedMatrix(std::uint32_t* codes, std::uint32_t* groups, int rows, int columns)
      : codes_(codes), groups_(groups), shape_{rows, columns, group_size} {}

  std::size_t code_words(int rows) const { return Int4Shape{rows, shape_.columns, group_size}.code_words(); }
  std::size_t group_words(int rows) const {
    return Int4Shape{rows, shape_.columns, group_size}.group_words();
  }

  template <class T>
  warp::Int4Weights<T, true, false, (GroupSize < Int4Shape::tile_columns)> reader() const {
    return {{codes_, groups_, shape_}};
  }

  template <class T>
  __device__ void round(int row, int group, const T* weights) const {
    const int begin = group * group_size;
    const int end = min(begin + group_size, round_up(shape_.columns, Int4Shape::tile_columns));
    const Int4Group steps = steps_for(weights, begin, end);
    groups_[shape_.group_word(row, group)] = steps.word;
    for (int column = begin; column < end; column += 8) {
      const Pack<T> some = eight_of(weights, column, shape_.columns);
      put_eight(row, column, [&](int i) { return steps.code(some[i]); });
    }
  }

  __device__ void put(int row, int group, const CodedGroup& coded) const {
    groups_[shape_.group_word(row, group)] = Int4Group::of(to_float(coded.scale), CodedGroup::int4_zero).word;
    for (int first = 0; first < Int8Group::size; first += 8) {
      put_eight(row, group * Int8Group::size + first,
                [&](int i) { return coded.codes[first + i] + CodedGroup::int4_zero; });
    }
  }

  __device__ auto eight(int row, int column) const {
    const Int4Group steps{groups_[shape_.group_word(row, column / group_size)]};
    const std::uint32_t word = codes_[shape_.code_word(row, column)];
    return [=](int i) { return steps.weight(word >> Int4Shape::code_shift(i) & Int4Group::highest_code); };
  }

 private:
  template <class T>
  __device__ Int4Group steps_for(const T* weights, int begin, int end) const {
    if constexpr (GroupSize <= Int4Search::size) {
      float group[group_size];
      load_group(group, weights, begin, shape_.columns);
      // A weight that has overflowed `T` must show in the logits, as it does in the other formats.
      for (const float weight : group) {
        if (fabsf(weight) == infinity) return Int4Group::of(infinity, 0);
      }
      return Int4Group::fitting(group, group_size);
    } else {
      float lowest = 0;
      float highest = 0;
      for (int column = begin; column < end; column += 8) {
        const Pack<T> some = eight_of(weights, column, shape_.columns);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          lowest = fminf(lowest, some[i]);
          highest = fmaxf(highest, some[i]);
        }
      }
      return Int4Group::spanning(lowest, highest);
    }
  }

  template <class Code>
  __device__ void put_eight(int row, int column, Code code) const {
    std::uint32_t word = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) word |= static_cast<std::uint32_t>(code(i)) << Int4Shape::code_shift(i);
    codes_[shape_.code_word(row, column)] = word;
  }

  std::uint32_t* codes_;
  std::uint32_t* groups_;
  Int4Shape shape_;
};

template <>
class CodedMatrix<8, Int8Group::size> {
  static_assert(Int8Tiles::tile_rows == Coding::tile_rows && 4 * Int8Tiles::tile_words == Coding::tile_bytes);

 public:
  static constexpr int group_size = Int8Group::size;

  MICROGPT_HOST_DEVICE CodedMatrix(std::uint32_t* codes, std::uint32_t* groups, int rows, int columns)
      : codes_(codes), groups_(reinterpret_cast<Int8Group*>(groups)), shape_{rows, columns} {}

  std::size_t code_words(int rows) const { return shape_.code_word(round_up(rows, Int8Tiles::tile_rows), 0); }
  std::size_t group_words(int rows) const {
    return shape_.group(round_up(rows, Int8Tiles::tile_rows), 0) / 2;
  }

  template <class T>
  Int8Weights<T> reader() const {
    return {codes_, groups_, shape_};
  }

  template <class T>
  __device__ void round(int row, int group, const T* weights) const {
    float values[group_size];
    load_group(values, weights, group * group_size, shape_.columns);
    float largest = 0;
    for (const float value : values) largest = fmaxf(largest, fabsf(value));
    const Int8Group steps = Int8Group::spanning(largest);
    put_group(row, group, steps, [&](int i) { return steps.code(values[i]); });
  }

  __device__ void put(int row, int group, const CodedGroup& coded) const {
    put_group(row, group, {coded.scale}, [&](int i) { return coded.codes[i]; });
  }

  __device__ auto eight(int row, int column) const {
    const float scale = groups_[shape_.group(row, column)].scale();
    const std::uint32_t low = codes_[shape_.code_word(row, column)];
    const std::uint32_t high = codes_[shape_.code_word(row, column) + 1];
    return [=](int i) { return scale * Int8Tiles::code(i < 4 ? low : high, i); };
  }

 private:
  template <class Code>
  __device__ void put_group(int row, int group, Int8Group steps, Code code) const {
    groups_[shape_.group(row, group * group_size)] = steps;
#pragma unroll
    for (int first = 0; first < group_size; first += 4) {
      std::uint32_t word = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) word |= Int8Tiles::bits(code(first + i), i);
      codes_[shape_.code_word(row, group * group_size + first)] = word;
    }
  }

  std::uint32_t* codes_;
  Int8Group* groups_;
  Int8Tiles shape_;
};

/// Calls `use(matrix)` with the class of the product's format, unless that is dense, as it always is in f32.
template <class T, class Use>
void with_coded(const Product<T>& product, Use use) {
  if constexpr (sizeof(T) == 2) {
    with_codes(product.format, [&](auto bits, auto group_size) {
      use(CodedMatrix<bits, group_size>(product.codes, product.groups, product.weights.rows,
                                        product.weights.columns));
    });
  }
}

/// `count` of a product's outputs from `first`, which is a multiple of 16 if it is coded.
template <class T>
Product<T> outputs_of(Product<T> product, int first, int count) {
  with_coded(product, [&](const auto& matrix) {
    product.codes += matrix.code_words(first);
    product.groups += matrix.group_words(first);
  });
  if (!product.is_coded()) product.weights.data = product.weights.row(first);
  if (product.bias != nullptr) product.bias += first;
  product.weights.rows = count;
  return product;
}

}  // namespace microgpt::detail::operators
