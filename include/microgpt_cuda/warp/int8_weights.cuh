// The 8-bit weights of core/int8.hpp on a GPU. Codes lie in the order that the tensor cores take them, so a
// lane unpacks its 16 bytes with no shuffle.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "microgpt_cuda/core/int8.hpp"
#include "microgpt_cuda/core/memory_intrinsics.hpp"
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

  /// A code's part of that word. Its byte is the code plus 128, and so has no sign.
  MICROGPT_HOST_DEVICE static constexpr std::uint32_t bits(int code, int column) {
    return static_cast<std::uint32_t>(code + 128) << column % 4 * 8;
  }

  MICROGPT_HOST_DEVICE static float code(std::uint32_t word, int column) {
    return static_cast<float>(word >> column % 4 * 8 & 0xff) - 128;
  }

  MICROGPT_HOST_DEVICE std::size_t group(int row, int column) const {
    return tile(row, column) * tile_rows + row % tile_rows;
  }
};

/// What `unpack_bytes` divides the codes by.
template <class T>
inline constexpr float byte_divisor = std::is_same_v<T, Half> ? 512 : 64;

/// The eight codes in two words, exactly, as a 16-bit type and over `byte_divisor`.
///
/// A byte with zeros above it is already such a float: that many times the smallest one. So a pair takes one
/// instruction to spread its bytes, and one to scale them by the largest power of two and take the 128 off.
template <class T>
__device__ Pack<T> unpack_bytes(std::uint32_t low, std::uint32_t high) {
  constexpr bool is_half = std::is_same_v<T, Half>;
  constexpr std::uint32_t largest_powers = is_half ? 0x78007800 : 0x7f007f00;  // 2^15, or 2^127
  constexpr std::uint32_t offsets = is_half ? 0xb400b400 : 0xc000c000;         // -128 / `byte_divisor`
  Pack<T> pack;
  bool done = false;
#pragma unroll
  for (int pair = 0; pair < 4; ++pair) {
    pack.words[pair] = __byte_perm(pair < 2 ? low : high, 0, pair % 2 == 0 ? 0x4140 : 0x4342);
    done = try_fma_pairs<is_half>(pack.words[pair], largest_powers, offsets);
  }
  if (done) return pack;
  return Pack<T>::of([&](int i) { return Int8Tiles::code(i < 4 ? low : high, i) / byte_divisor<T>; });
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
  static constexpr int warps_for_long_rows = 0;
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
    const auto scale = [&](int row) { return byte_divisor<T> * weights.groups.of_row[row].scale(); };
    products.add_scaled(unscaled, {scale(0), scale(1)});
  }
};

}  // namespace microgpt::detail
