// Making 4-bit weights on the host, and putting them in and out of the format of core/int4.hpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "microgpt_cuda/core/elements.hpp"
#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/int4.hpp"
#include "microgpt_cuda/core/matrix_view.hpp"

namespace microgpt::detail {

inline void check_int4_shape(const char* operation, Int4Shape shape) {
  constexpr int max_size = 1 << 30;
  if (shape.rows < 0 || shape.columns < 1 || std::max(shape.rows, shape.columns) > max_size) {
    throw ArgumentError(
        message(operation, ": the weights cannot have shape [", shape.rows, ", ", shape.columns, "]"));
  }
  if (shape.group_size < Int4Shape::tile_columns || (shape.group_size & (shape.group_size - 1)) != 0) {
    throw ArgumentError(message(operation, ": group_size is ", shape.group_size,
                                ", but must be a power of two from ", Int4Shape::tile_columns, " up"));
  }
}

inline void check_count(const char* operation, const char* name, std::size_t count, std::size_t wanted) {
  if (count == wanted) return;
  throw ArgumentError(
      message(operation, ": ", name, " has ", count, " entries, but the shape needs ", wanted));
}

}  // namespace microgpt::detail

namespace microgpt::ops {

/// 4-bit weights in plain arrays. Another quantiser's, such as GPTQ's or AWQ's, can be put in one too.
struct Int4Matrix {
  Int4Shape shape;
  std::vector<std::uint8_t> codes;  ///< [rows, columns], each from 0 to 15
  std::vector<float> scales;        ///< [rows, groups]
  std::vector<std::uint8_t> zeros;  ///< [rows, groups], each from 0 to 15

  explicit Int4Matrix(Int4Shape its_shape) : shape(its_shape) {
    detail::check_int4_shape("Int4Matrix", shape);
    codes.resize(code_index(shape.rows, 0));
    scales.resize(group_index(shape.rows, 0));
    zeros.resize(scales.size());
  }

  std::size_t code_index(int row, int column) const {
    return static_cast<std::size_t>(row) * shape.columns + column;
  }
  std::size_t group_index(int row, int group) const {
    return static_cast<std::size_t>(row) * shape.groups() + group;
  }

  float weight(int row, int column) const {
    const std::size_t group = group_index(row, column / shape.group_size);
    return scales[group] * static_cast<float>(codes[code_index(row, column)] - zeros[group]);
  }
};

/// The arrays of an Int4View, to be uploaded.
struct PackedInt4 {
  Int4Shape shape;
  std::vector<std::uint32_t> codes;
  std::vector<std::uint32_t> groups;
};

/// Rounds `weights` [outputs, inputs], in host memory, to the nearest of 16 even steps that span each group
/// and include 0. No weight moves by more than half a step.
/// Throws an ArgumentError for one that is not finite.
template <class T>
Int4Matrix quantize(MatrixView<T> weights, int group_size = Int4Shape{}.group_size) {
  const Int4Shape shape{weights.rows, weights.columns, group_size};
  detail::check_int4_shape("quantize", shape);
  Int4Matrix result(shape);
  for (std::size_t group = 0; group < result.scales.size(); ++group) {
    const auto row = static_cast<int>(group / shape.groups());
    const int first = static_cast<int>(group % shape.groups()) * group_size;
    const int end = first + std::min(group_size, shape.columns - first);
    float lowest = 0;
    float highest = 0;
    for (int column = first; column < end; ++column) {
      const float weight = to_float(weights.row(row)[column]);
      if (!std::isfinite(weight)) {
        throw ArgumentError(detail::message("quantize: weights[", row, ", ", column, "] is not finite"));
      }
      lowest = std::min(lowest, weight);
      highest = std::max(highest, weight);
    }
    const auto steps = Int4Group::spanning(lowest, highest);
    result.scales[group] = steps.scale();
    result.zeros[group] = steps.zero();
    for (int column = first; column < end; ++column) {
      result.codes[result.code_index(row, column)] = steps.code(to_float(weights.row(row)[column]));
    }
  }
  return result;
}

/// A scale loses its four lowest bits, which neither `quantize`'s nor a 16-bit one has.
inline PackedInt4 pack(const Int4Matrix& matrix) {
  const Int4Shape shape = matrix.shape;
  detail::check_int4_shape("pack", shape);
  detail::check_count("pack", "codes", matrix.codes.size(), matrix.code_index(shape.rows, 0));
  detail::check_count("pack", "scales", matrix.scales.size(), matrix.group_index(shape.rows, 0));
  detail::check_count("pack", "zeros", matrix.zeros.size(), matrix.scales.size());
  const auto nibble = [](const char* name, const std::vector<std::uint8_t>& values,
                         std::size_t i) -> std::uint32_t {
    if (values[i] <= Int4Group::highest_code) return values[i];
    throw ArgumentError(
        detail::message("pack: ", name, "[", i, "] is ", +values[i], ", but must be from 0 to 15"));
  };
  PackedInt4 packed{shape, std::vector<std::uint32_t>(shape.code_words()),
                    std::vector<std::uint32_t>(shape.group_words())};
  for (int row = 0; row < shape.rows; ++row) {
    for (int column = 0; column < shape.columns; ++column) {
      packed.codes[shape.code_word(row, column)] |=
          nibble("codes", matrix.codes, matrix.code_index(row, column)) << Int4Shape::code_shift(column);
    }
    for (int group = 0; group < shape.groups(); ++group) {
      const std::size_t i = matrix.group_index(row, group);
      if (!std::isfinite(matrix.scales[i]))
        throw ArgumentError(detail::message("pack: scales[", i, "] is not finite"));
      packed.groups[shape.group_word(row, group)] =
          Int4Group::of(matrix.scales[i], nibble("zeros", matrix.zeros, i)).word;
    }
  }
  return packed;
}

inline Int4Matrix unpack(const PackedInt4& packed) {
  const Int4Shape shape = packed.shape;
  detail::check_int4_shape("unpack", shape);
  detail::check_count("unpack", "codes", packed.codes.size(), shape.code_words());
  detail::check_count("unpack", "groups", packed.groups.size(), shape.group_words());
  Int4Matrix matrix(shape);
  for (int row = 0; row < shape.rows; ++row) {
    for (int column = 0; column < shape.columns; ++column) {
      matrix.codes[matrix.code_index(row, column)] =
          packed.codes[shape.code_word(row, column)] >> Int4Shape::code_shift(column) &
          Int4Group::highest_code;
    }
    for (int group = 0; group < shape.groups(); ++group) {
      const Int4Group both{packed.groups[shape.group_word(row, group)]};
      matrix.scales[matrix.group_index(row, group)] = both.scale();
      matrix.zeros[matrix.group_index(row, group)] = both.zero();
    }
  }
  return matrix;
}

}  // namespace microgpt::ops
