// Between a matrix on the GPU and its 4-bit form. The rounding is ops::quantize's, bit for bit.
#pragma once

#include <cstdint>

#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/core/int4.hpp"
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/matrix_view.hpp"
#include "microgpt_cuda/core/pack.cuh"

namespace microgpt::detail::operators {

/// A block takes a row, and a thread a group. Rows are whole packs. The format's padding gets weights of
/// zero.
template <class T>
__global__ void quantize_kernel(std::uint32_t* codes, std::uint32_t* groups, Int4Shape shape,
                                MatrixView<const T> weights) {
  const auto row = static_cast<int>(blockIdx.x);
  const auto load = [&](int column) {
    return Pack<T, 8>::load(weights.row(row) + column, shape.columns - column);
  };
  for (int group = block::thread(); group < shape.groups(); group += block::threads()) {
    const int begin = group * shape.group_size;
    const int end = min(begin + shape.group_size, round_up(shape.columns, Int4Shape::tile_columns));
    float lowest = 0;
    float highest = 0;
    for (int column = begin; column < end; column += 8) {
      const auto eight = load(column);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        lowest = fminf(lowest, eight[i]);
        highest = fmaxf(highest, eight[i]);
      }
    }
    const auto steps = Int4Group::spanning(lowest, highest);
    groups[shape.group_word(row, group)] = steps.word;
    for (int column = begin; column < end; column += 8) {
      const auto eight = load(column);
      std::uint32_t word = 0;
#pragma unroll
      for (int i = 0; i < 8; ++i) word |= steps.code(eight[i]) << Int4Shape::code_shift(i);
      codes[shape.code_word(row, column)] = word;
    }
  }
}

/// A block takes a row.
template <class T>
__global__ void dequantize_kernel(MatrixView<T> out, Int4View weights) {
  const auto row = static_cast<int>(blockIdx.x);
  const Int4Shape shape = weights.shape;
  release_and_await();
  for (int column = 8 * block::thread(); column < shape.columns; column += 8 * block::threads()) {
    const Int4Group steps{weights.groups[shape.group_word(row, column / shape.group_size)]};
    const std::uint32_t word = weights.codes[shape.code_word(row, column)];
    Pack<T, 8>::of([&](int i) {
      return steps.weight(word >> Int4Shape::code_shift(i) & Int4Group::highest_code);
    }).store(out.row(row) + column, 8);
  }
}

}  // namespace microgpt::detail::operators
