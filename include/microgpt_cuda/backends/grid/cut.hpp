// How a matrix is cut up: a stretch of rows for each block, and that into chunks that fit a slot of shared
// memory.
#pragma once

#include <algorithm>
#include <cstddef>

#include "microgpt_cuda/core/int4.hpp"
#include "microgpt_cuda/core/size.hpp"

namespace microgpt::detail::grid {

inline constexpr int block_warps = 16;
inline constexpr int block_threads = 32 * block_warps;

/// The most outputs in a chunk: the last four warps finish one each.
inline constexpr int most_chunk_outputs = 128;

/// What the first `inputs` of a band take. An `element_bytes` of 0 stands for 4-bit weights.
MICROGPT_HOST_DEVICE constexpr int weight_bytes(int inputs, int element_bytes) {
  return element_bytes == 0 ? pieces(inputs, Int4Shape::tile_columns) * Int4Shape::tile_words * 4
                            : inputs * element_bytes;
}
MICROGPT_HOST_DEVICE constexpr int group_bytes(int inputs, int element_bytes) {
  return element_bytes == 0 ? pieces(inputs, Int4Shape{}.group_size) * Int4Shape::tile_rows * 4 : 0;
}

/// A band is one row, or 16 rows of 4-bit weights. In a gated matrix a chunk takes the same bands of both
/// halves. Every instruction between two hand-overs delays the token, so the host works out all that it can.
struct Cut {
  int outputs = 0;  ///< of one half
  int inputs = 0;   ///< padded
  int halves = 1;
  int element_bytes = 0;
  int log2_band_rows = 0;
  int block_outputs = 0;
  int busy_blocks = 0;  ///< that have any

  // A whole chunk. A block's last may be smaller, but lies in its slot in the same way: each half's weights,
  // and then each half's groups.
  int chunk_outputs = 0;
  int chunk_inputs = 0;  ///< all of them, unless one band is more than a slot holds
  int bands = 0;         ///< of both halves
  int band_weight_bytes = 0;
  int band_group_bytes = 0;
  int tasks = 0;         ///< no more than the warps: each is a pair of rows, or a band of 4-bit weights
  int log2_sharers = 0;  ///< the warps that share a task's inputs

  // From the first half of the matrix to the second.
  std::ptrdiff_t half_weight_bytes = 0;
  std::ptrdiff_t half_group_bytes = 0;

  Cut() = default;

  /// A warp takes `turn` inputs at a time, up to `most_turns` times in a chunk. A slot holds at least one
  /// turn of one band of each half.
  Cut(int output_count, int input_count, bool gated, int bytes, int turn, int most_turns, int blocks,
      int slot_bytes)
      : outputs(output_count),
        inputs(input_count),
        halves(gated ? 2 : 1),
        element_bytes(bytes),
        log2_band_rows(bytes == 0 ? 4 : 0) {
    static_assert(Int4Shape::tile_rows == 1 << 4);
    // The bands of each half, `count` inputs long, that both a slot and the warps' turns have room for.
    const auto fitting = [&](int count) {
      int sharers = 1;
      while (sharers * most_turns < pieces(count, turn)) sharers *= 2;
      const int for_warps = block_warps / sharers * (bytes == 0 ? 1 : 2);
      return std::min(slot_bytes / (weight_bytes(count, bytes) + group_bytes(count, bytes)), for_warps) /
             halves;
    };
    const auto evenly = [](int count, int most) { return pieces(count, pieces(count, most)); };
    const int most_bands = most_chunk_outputs >> log2_band_rows;
    const int block_bands = pieces(pieces(outputs, 1 << log2_band_rows), blocks);
    const int chunk_bands = evenly(block_bands, std::clamp(fitting(inputs), 1, most_bands));
    block_outputs = block_bands << log2_band_rows;
    busy_blocks = pieces(outputs, block_outputs);
    chunk_outputs = chunk_bands << log2_band_rows;
    int turns = std::min(pieces(inputs, turn), block_warps * most_turns);
    while (fitting(std::min(inputs, turns * turn)) == 0) --turns;
    chunk_inputs = std::min(inputs, turn * evenly(pieces(inputs, turn), turns));
    bands = halves * chunk_bands;
    band_weight_bytes = weight_bytes(chunk_inputs, bytes);
    band_group_bytes = group_bytes(chunk_inputs, bytes);
    tasks = bytes == 0 ? bands : pieces(bands, 2);
    while (tasks << (log2_sharers + 1) <= block_warps && turn << log2_sharers < chunk_inputs) ++log2_sharers;
    const std::ptrdiff_t half_bands = outputs >> log2_band_rows;
    half_weight_bytes = half_bands * weight_bytes(inputs, bytes);
    half_group_bytes = half_bands * group_bytes(inputs, bytes);
  }

  template <class T>
  MICROGPT_HOST_DEVICE bool is_int4() const {
    return sizeof(T) == 2 && element_bytes == 0;
  }

  MICROGPT_HOST_DEVICE int first_output(int block) const { return block * block_outputs; }
  MICROGPT_HOST_DEVICE int end_output(int block) const {
    return first_output(block + 1) < outputs ? first_output(block + 1) : outputs;
  }
};

}  // namespace microgpt::detail::grid
