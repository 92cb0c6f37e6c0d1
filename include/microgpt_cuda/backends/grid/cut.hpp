// How a matrix is cut up. Each block gets a stretch of its outputs, which reaches shared memory in chunks. A
// chunk is a few tiles of rows, and several warps share each tile's inputs.
//
// The cut fixes the order of every sum. It depends on the model and the GPU, and never on the tokens.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "microgpt_cuda/core/format.hpp"
#include "microgpt_cuda/core/size.hpp"

namespace microgpt::detail::grid {

/// The warps that run the model. Any others of a block feed them weights.
inline constexpr int worker_warps = 12;
inline constexpr int worker_threads = 32 * worker_warps;
inline constexpr int most_feeding_warps = 4;
inline constexpr int most_threads = worker_threads + 32 * most_feeding_warps;

/// The most tokens in a step: the columns of the tensor cores.
inline constexpr int max_step_rows = 8;

/// A warp finishes a token's outputs of a chunk, with two rows of the chunk in each lane.
inline constexpr int finishing_lanes = 32;

/// A token's partial sums of a chunk are [the most rows of a tile, warps]. A little more moves the next
/// token's to other banks.
inline constexpr int sums_per_token = 16 * worker_warps + 4;

/// The inputs of a dense tile that a warp can hold in registers while it waits.
inline constexpr int register_inputs = 256;

/// Divides by a multiplication. It is exact while the number times the divisor is below 2^40.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int divisor) : inverse_(((std::uint64_t{1} << bits) - 1) / divisor + 1) {}

  MICROGPT_HOST_DEVICE int quotient(int number) const {
    return static_cast<int>(static_cast<unsigned>(number) * inverse_ >> bits);
  }

 private:
  static constexpr int bits = 40;
  std::uint64_t inverse_ = 0;
};

/// A matrix as it lies in global memory: in bands, each of which is contiguous. A band is one dense row, or
/// 16 rows of codes, whose scales lie in an array of their own.
struct Storage {
  Format format;
  int element_bytes;
  int outputs;  ///< of one half
  int inputs;   ///< padded
  int halves;   ///< 2 for a gate and its units, which are finished together

  bool is_dense() const { return format == Format::dense; }
  int band_rows() const { return is_dense() ? 1 : Coding::tile_rows; }
  int tile_rows() const { return is_dense() ? 8 : Coding::tile_rows; }

  /// The inputs that a warp takes at a time.
  int step() const { return is_dense() ? 128 / element_bytes : coding(format).tile_columns(); }

  /// What the first `count` inputs of a band take.
  int weight_bytes(int count) const {
    return is_dense() ? count * element_bytes : coding(format).code_bytes(count);
  }
  int scale_bytes(int count) const { return is_dense() ? 0 : coding(format).scale_bytes(count); }
};

/// The way of the weights, or of their scales, from global memory to a chunk. All in bytes.
struct Route {
  int whole_band = 0;
  int in_chunk = 0;  ///< of a band, in any chunk but the last along the inputs
  int pitch = 0;     ///< from a band to the next in a chunk
  int offset = 0;    ///< of the first there
};

/// A warp's part of every chunk: some inputs of one tile.
struct alignas(16) WarpShare {
  int weights = 0;  ///< where the tile starts in the chunk
  int scales = 0;
  int begin = 0;  ///< among the chunk's inputs
  int end = 0;
};

/// Where the partial sums of two of a chunk's rows are.
struct alignas(16) LaneSums {
  int first[2] = {};
  unsigned warps[2] = {};  ///< a bit for each that has one
};

/// A chunk has the same outputs of each half, one half after the other. A block's last chunk may have fewer
/// outputs or inputs, but is laid out like the others.
struct Cut {
  Format format = Format::dense;
  int outputs = 0;
  int inputs = 0;
  int halves = 1;
  int log2_band_rows = 0;

  int block_outputs = 0;
  int first_blocks_output = 0;
  int to_next_block = 0;
  int chunk_outputs = 0;
  int chunk_inputs = 0;
  int chunk_bytes = 0;
  Route weights;
  Route scales;

  WarpShare shares[worker_warps];
  /// Of the lane's output, and then of the same in the second half, or else of the output a warp further on.
  LaneSums sums[finishing_lanes];

  MICROGPT_HOST_DEVICE int first_output(int block) const {
    return first_blocks_output + block * to_next_block;
  }
  MICROGPT_HOST_DEVICE bool has(int block) const { return first_output(block) < outputs; }
  MICROGPT_HOST_DEVICE int end_output(int block) const {
    const int end = first_output(block) + block_outputs;
    return end < outputs ? end : outputs;
  }

  /// Deals the outputs from the last of `blocks` down.
  void reverse(int blocks) {
    first_blocks_output = (blocks - 1) * block_outputs;
    to_next_block = -block_outputs;
  }
};

/// Makes cuts whose chunks take no more than `chunk_room` bytes.
class Cutter {
 public:
  /// Room for the smallest chunk of any format: one step or group of one band of each half.
  static constexpr int least_room = 4096;

  Cutter(int blocks, int chunk_room) : blocks_(blocks), chunk_room_(chunk_room) {}

  /// A layer's products delay the token, so their rows are padded to spare the warps bank conflicts. The head
  /// waits only for memory, and is better off with one long copy for each chunk.
  Cut cut(const Storage& matrix, bool pads_rows) const {
    Cut cut;
    cut.format = matrix.format;
    cut.outputs = matrix.outputs;
    cut.inputs = matrix.inputs;
    cut.halves = matrix.halves;
    cut.log2_band_rows = matrix.is_dense() ? 0 : 4;
    choose_outputs(cut, matrix);
    choose_inputs(cut, matrix, pads_rows);
    share_among_warps(cut, matrix);
    return cut;
  }

 private:
  static constexpr int bank_line = 128;

  /// The size of the fewest equal pieces, each of at most `most` and in whole `unit`s, that cover `count`.
  static int evenly(int count, int most, int unit) {
    const int units = pieces(count, unit);
    return pieces(units, pieces(units, std::max(most / unit, 1))) * unit;
  }

  void choose_outputs(Cut& cut, const Storage& matrix) const {
    // A tile takes as long half empty as full, so a block gets whole tiles even if some blocks then get none.
    const int unit = std::max(matrix.tile_rows() / matrix.halves, matrix.band_rows());
    cut.block_outputs = round_up(pieces(matrix.outputs, blocks_), unit);
    cut.to_next_block = cut.block_outputs;
    const int band = matrix.weight_bytes(matrix.inputs) + matrix.scale_bytes(matrix.inputs) + bank_line;
    const int fitting = chunk_room_ / (band * matrix.halves) * matrix.band_rows();
    // Where two tiles or more allow it, a warp's share of dense weights is no more than its registers take.
    const int tiles =
        matrix.is_dense() ? std::max(worker_warps / pieces(matrix.inputs, register_inputs), 2) : worker_warps;
    const int rows = std::min(tiles * matrix.tile_rows(), 2 * finishing_lanes);
    cut.chunk_outputs = evenly(cut.block_outputs, std::min(fitting, rows / matrix.halves), unit);
  }

  void choose_inputs(Cut& cut, const Storage& matrix, bool pads_rows) const {
    const int unit = std::max(matrix.step(), coding(matrix.format).group_size);
    int units = pieces(matrix.inputs, unit);
    do {
      cut.chunk_inputs = std::min(evenly(matrix.inputs, units-- * unit, unit), matrix.inputs);
      place_bands(cut, matrix, pads_rows);
    } while (cut.chunk_bytes > chunk_room_ && units > 0);
  }

  static void place_bands(Cut& cut, const Storage& matrix, bool pads_rows) {
    const int bands = matrix.halves * cut.chunk_outputs / matrix.band_rows();
    const int weights = matrix.weight_bytes(cut.chunk_inputs);
    const int scales = matrix.scale_bytes(cut.chunk_inputs);
    // Eight lanes read 64 bytes of each of two rows at once, which must lie in different halves of the banks.
    const int half_line = bank_line / 2;
    const int pitch =
        pads_rows && matrix.is_dense() ? round_up(weights + half_line, bank_line) - half_line : weights;
    cut.weights = {matrix.weight_bytes(matrix.inputs), weights, pitch, 0};
    cut.scales = {matrix.scale_bytes(matrix.inputs), scales, scales, bands * pitch};
    cut.chunk_bytes = round_up(bands * (pitch + scales), bank_line);
  }

  static void share_among_warps(Cut& cut, const Storage& matrix) {
    const int tile_rows = matrix.tile_rows();
    const int rows = cut.halves * cut.chunk_outputs;
    const int tiles = rows / tile_rows;
    const int share = round_up(pieces(cut.chunk_inputs, worker_warps / tiles), matrix.step());
    const int sharers = pieces(cut.chunk_inputs, share);
    for (int warp = 0; warp < tiles * sharers; ++warp) {
      const int band = warp / sharers * tile_rows / matrix.band_rows();
      const int begin = warp % sharers * share;
      cut.shares[warp] = {band * cut.weights.pitch, cut.scales.offset + band * cut.scales.pitch, begin,
                          std::min(begin + share, cut.chunk_inputs)};
    }
    const int lanes = std::min(cut.chunk_outputs, finishing_lanes);
    for (int row = 0; row < rows; ++row) {
      // A quad has one row of a dense tile, or two neighbours of a tile of codes.
      const int place = matrix.is_dense() ? row % 8 : row % 16 / 2 + row % 2 * 8;
      cut.sums[row % lanes].first[row / lanes] = place * worker_warps;
      cut.sums[row % lanes].warps[row / lanes] = ((1U << sharers) - 1) << row / tile_rows * sharers;
    }
  }

  int blocks_;
  int chunk_room_;
};

}  // namespace microgpt::detail::grid
