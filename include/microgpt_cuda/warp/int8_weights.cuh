// The 8-bit weights of core/int8.hpp on a GPU. Codes lie in the order that the tensor cores take them, so a
// lane unpacks its 16 bytes with no shuffle.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "microgpt_cuda/core/int8.hpp"
#include "microgpt_cuda/warp/products.cuh"

namespace microgpt::detail {

/// A matrix [outputs, inputs], padded to whole tiles of 16 rows and one group. Tiles go row by row.
struct Int8Tiles {
  static constexpr int tile_rows = 16;
  static constexpr int tile_words = tile_rows * Int8Group::size / 4;

  int rows;
  int columns;

  MICROGPT_HOST_DEVICE std::size_t tile(int row, int column) const {
    return static_cast<std::size_t>(row / tile_rows) * pieces(columns, Int8Group::size) +
           column / Int8Group::size;
  }

  /// The word that holds a weight's code. Each of 32 lanes has eight codes of one row and eight of the next.
  MICROGPT_HOST_DEVICE std::size_t code_word(int row, int column) const {
    const int lane = row % tile_rows / 2 * 4 + column % Int8Group::size / 8;
    return tile(row, column) * tile_words + lane * 4 + row % 2 * 2 + column % 8 / 4;
  }

  /// The code's lowest bit in that word. Neighbours lie 16 bits apart, so one mask takes out a pair.
  MICROGPT_HOST_DEVICE static constexpr int code_shift(int column) {
    return column % 4 / 2 * 8 + column % 2 * 16;
  }

  MICROGPT_HOST_DEVICE std::size_t group(int row, int column) const {
    return tile(row, column) * tile_rows + row % tile_rows;
  }

  MICROGPT_HOST_DEVICE static float code(std::uint32_t word, int column) {
    return static_cast<std::int8_t>(word >> code_shift(column));
  }
};

/// The eight codes in two words, exactly, as a 16-bit type. bf16 has room for only seven bits, so the sign's
/// 128 is made apart and taken off.
template <class T>
__device__ Pack<T> unpack_bytes(std::uint32_t low, std::uint32_t high) {
  constexpr bool is_half = std::is_same_v<T, Half>;
  Pack<T> pack;
  bool done = false;
#pragma unroll
  for (int pair = 0; pair < 4; ++pair) {
    const std::uint32_t codes = (pair < 2 ? low : high) >> Int8Tiles::code_shift(2 * pair);
    pack.words[pair] = mask_and_set(codes, 0x007f007f, unit_pair<T>);
    done = try_subtract_pairs<is_half>(pack.words[pair], mask_and_set(codes, 0x00800080, unit_pair<T>));
  }
  if (done) return pack;
  return Pack<T>::of([&](int i) { return Int8Tiles::code(i < 4 ? low : high, i); });
}

/// A reader, as in dense_weights.cuh, for aligned tokens of the 16-bit type `T`. The tensor cores multiply
/// the integers and the scales apply to their fp32 sums, so no weight is rounded.
template <class T>
struct Int8Weights {
  using Element = T;
  static constexpr bool aligned = true;
  static constexpr int rows = 2;
  static constexpr int depth = 4;
  static constexpr int resident_warps = 16;
  static constexpr int step = Int8Group::size;

  struct alignas(4) GroupPair {
    Int8Group of_row[2];
  };
  struct Step {
    std::uint32_t codes[4];
    GroupPair groups;
  };

  const std::uint32_t* codes;
  const Int8Group* groups;
  Int8Tiles shape;

  MICROGPT_HOST_DEVICE int outputs() const { return shape.rows; }
  __device__ static int output(int row) { return 2 * warp::quad() + row; }

  __device__ Step load(int first_output, int input) const {
    // A step past the last meets tokens of zero.
    const std::size_t tile = shape.tile(first_output, 0) + ::min(input, shape.columns - 1) / unsigned{step};
    Step loaded;
    load_once(loaded.codes, codes + tile * Int8Tiles::tile_words + 4 * warp::lane());
    loaded.groups = reinterpret_cast<const GroupPair*>(groups)[tile * warp::quads + warp::quad()];
    return loaded;
  }

  __device__ void prefetch(int first_output, int input, int inputs, Share share) const {
    if (share.index > 0) return;
    const std::size_t tile = shape.tile(first_output, input);
    prefetch_elements(codes + tile * Int8Tiles::tile_words, pieces(inputs, step) * Int8Tiles::tile_words);
    prefetch_elements(groups + tile * Int8Tiles::tile_rows, pieces(inputs, step) * Int8Tiles::tile_rows);
  }

  template <int Tokens>
  __device__ static void multiply(Products<T, rows, Tokens>& products, const Step& weights,
                                  const TokenPacks<T, Tokens>* x, int tokens) {
    Products<T, rows, Tokens> unscaled;
    unscaled.add({unpack_bytes<T>(weights.codes[0], weights.codes[1]),
                  unpack_bytes<T>(weights.codes[2], weights.codes[3])},
                 *x, tokens);
    products.add_scaled(unscaled, {weights.groups.of_row[0].scale(), weights.groups.of_row[1].scale()});
  }
};

}  // namespace microgpt::detail
