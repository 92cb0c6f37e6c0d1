#pragma once

#include <cstdint>
#include <type_traits>

#include "microgpt_cuda/core/int4.hpp"
#include "microgpt_cuda/core/memory_intrinsics.hpp"
#include "microgpt_cuda/warp/products.cuh"

namespace microgpt::detail {

/// Eight codes less `zero`, exactly, as a 16-bit type.
template <class T>
__device__ Pack<T> unpack_codes(std::uint32_t codes, std::uint32_t zero) {
  constexpr bool is_half = std::is_same_v<T, Half>;
  // A pair of 1024s, or of 128s in bf16. Their last bit is worth 1, so a code put there adds to them.
  constexpr std::uint32_t base = is_half ? 0x64006400 : 0x43004300;
  Pack<T> pack;
  bool done = false;
#pragma unroll
  for (int pair = 0; pair < 4; ++pair) {
    pack.words[pair] = mask_and_set(codes >> Int4Shape::code_shift(2 * pair), 0x000f000f, base);
    done = try_subtract_pairs<is_half>(pack.words[pair], base + zero * 0x10001);
  }
  if (done) return pack;
  return Pack<T>::of([&](int i) {
    return static_cast<float>(codes >> Int4Shape::code_shift(i) & 15) - static_cast<float>(zero);
  });
}

}  // namespace microgpt::detail

namespace microgpt::warp {

/// A reader, as in dense_weights.cuh, of packed 4-bit weights for tokens of the 16-bit type `T`. The tensor
/// cores multiply the integers and the scales apply to their fp32 sums, so no weight is rounded.
///
/// A `Wide` one takes three times the outputs, and so reads the tokens a third as often. A `Fine` one
/// takes groups of 32, of which a step has two.
template <class T, bool Aligned, bool Wide = false, bool Fine = false>
struct Int4Weights {
  using Element = T;
  static constexpr bool aligned = Aligned;
  static constexpr int rows = Wide ? 6 : 2;
  static constexpr int depth = !Aligned ? 1 : Wide ? 2 : 4;
  static constexpr int resident_warps = 16;
  static constexpr int warps_for_long_rows = 0;
  static constexpr int step = Int4Shape::tile_columns;
  static constexpr int tiles = rows * quads / Int4Shape::tile_rows;
  static constexpr int step_groups = Fine ? 2 : 1;

  struct alignas(8) GroupPair {
    Int4Group of_row[2];
  };
  struct Step {
    std::uint32_t codes[tiles][4];
    GroupPair groups[tiles * step_groups];
  };

  Int4View matrix;

  MICROGPT_HOST_DEVICE int outputs() const { return matrix.shape.rows; }
  __device__ static int output(int row) { return row / 2 * Int4Shape::tile_rows + 2 * quad() + row % 2; }

  __device__ Step load(int first_output, int input) const {
    Step loaded;
    const int inside = ::min(input, matrix.shape.columns - 1);  // a step past the last meets tokens of zero
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) {
      detail::load_once(loaded.codes[tile], codes(first_output, tile, inside) + 4 * lane());
      loaded.groups[tile] = groups(first_output, tile, inside)[quad()];
      if constexpr (Fine) {
        const int second = ::min(input + step / 2, matrix.shape.columns - 1);
        loaded.groups[tiles + tile] = groups(first_output, tile, second)[quad()];
      }
    }
    return loaded;
  }

  __device__ void prefetch(int first_output, int input, int inputs, Share share) const {
    const auto range = [&](const auto* first, const auto* last, int length) {
      detail::prefetch(first, static_cast<int>((last + length - first) * sizeof *first));
    };
    const int last = input + inputs - 1;
    for (int tile = share.index; tile < tiles; tile += share.count) {
      range(codes(first_output, tile, input), codes(first_output, tile, last), Int4Shape::tile_words);
      range(groups(first_output, tile, input), groups(first_output, tile, last), quads);
    }
  }

  template <int Tokens>
  __device__ static void multiply(detail::Products<T, rows, Tokens>& products, const Step& weights,
                                  const detail::TokenPacks<T, Tokens>* x, int tokens) {
    detail::Products<T, rows, Tokens> unscaled;
    float scales[rows];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Pack<T> packs[rows];
#pragma unroll
      for (int row = 0; row < rows; ++row) {
        const Int4Group group = weights.groups[half % step_groups * tiles + row / 2].of_row[row % 2];
        packs[row] = detail::unpack_codes<T>(weights.codes[row / 2][2 * half + row % 2], group.zero());
        scales[row] = group.scale();
      }
      unscaled.add(packs, x[half], tokens);
      if (!Fine && half == 0) continue;
      products.add_scaled(unscaled, scales);
      unscaled = {};
    }
  }

 private:
  /// Which row of tiles this is. One past the last repeats it.
  __device__ std::size_t band(int first_output, int tile) const {
    return ::min(first_output + tile * Int4Shape::tile_rows, outputs() - 1) / unsigned{Int4Shape::tile_rows};
  }

  __device__ const std::uint32_t* codes(int first_output, int tile, unsigned input) const {
    const std::size_t first_tile = band(first_output, tile) * pieces(matrix.shape.columns, step);
    return matrix.codes + first_tile * Int4Shape::tile_words + input / step * Int4Shape::tile_words;
  }

  __device__ const GroupPair* groups(int first_output, int tile, unsigned input) const {
    const int shift = __ffs(matrix.shape.group_size) - 1;  // a division would cost as much as the step
    const std::size_t first_group = band(first_output, tile) * (((matrix.shape.columns - 1) >> shift) + 1);
    return reinterpret_cast<const GroupPair*>(matrix.groups) + first_group * quads + (input >> shift) * quads;
  }
};

}  // namespace microgpt::warp
