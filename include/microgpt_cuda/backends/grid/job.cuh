// What one launch of the grid kernel is to do.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "microgpt_cuda/backends/grid/cut.hpp"
#include "microgpt_cuda/block/ring.cuh"
#include "microgpt_cuda/core/drafts.hpp"
#include "microgpt_cuda/core/matrix_view.hpp"
#include "microgpt_cuda/core/penalties.hpp"

namespace microgpt::detail::grid {

/// A sequence, whose earlier tokens are in the KV cache.
struct Stream {
  const int* pages;
  int first_draw;  ///< the position of its last given token. Rows before it are prompt, and draw nothing
  std::uint64_t sample;
  Sampling sampling;
  Penalties penalties;
  Tally* tallies;  ///< or null where the logits are drawn from as they are
  bool is_masked;
};

/// One row of a step: a token on its way through the model.
struct alignas(16) Feed {
  int stream = -1;  ///< -1 for no row
  int token = 0;
  int position = 0;
  int earlier = 0;  ///< how many of the rows just before it have the same stream's previous tokens
};

struct Step {
  Feed rows[max_step_rows];
};

/// Where things lie in a block's shared memory, in bytes. It depends on the most rows in the launch's steps,
/// so that one row leaves the room of the others to the ring.
struct Layout {
  int rows;
  int joined_rows;  ///< the most that share one of attention's tasks
  int sums;         ///< [2, rows, sums_per_token] floats
  /// The residual stream, and for a model that takes the norm of an update, that update.
  struct Vector {
    int values;   ///< [rows, the plan's segments, segment_size] floats
    int moments;  ///< [rows, the plan's moments] pairs, which start as zeros
    int norm;     ///< the gain and the bias
  } vectors[2];
  int input;  ///< [rows, input_stride] elements. Attention and the sampler borrow its room
  int input_stride;
  int scores, parts;  ///< attention's. Its queries, keys and values are at `input`
  Ring ring;

  template <class T>
  __device__ T* input_row(int row) const {
    return shared_at<T>(input) + row * input_stride;
  }

  int total() const { return ring.offset + ring.bytes; }
};

/// A token as the host gets it.
struct Drawn {
  static constexpr int not_yet = no_token - 1;
  static constexpr int guessed = 1 << 30;  ///< added where it came from a row that was a guess
};

/// How a launch of one stream guesses its next tokens.
struct Drafting {
  int most = 0;  ///< guesses in a step
  float row_cost = 0;
  int* ids = nullptr;  ///< the stream's, with room for all that it will draw
  drafts::Memory* memory = nullptr;
};

/// How a launch gets its masks.
struct Steering {
  /// In host memory, or null with no masks: [rows, words] of masks, and then the expected tokens.
  const volatile std::uint64_t* posted = nullptr;
  std::uint32_t* masks = nullptr;  ///< [rows, words], as they have arrived
  int words = 0;
  unsigned first_number = 0;  ///< that the first step's are posted with
};

template <class T>
struct Job {
  Step first_step;
  int first_rows;
  Stream streams[max_step_rows];
  int tokens;             ///< the most that each stream draws
  bool filters;           ///< whether any stream's sampling does
  unsigned steps_before;  ///< since the mailboxes were cleared
  Layout layout;
  Drafting drafting;
  Steering steering;

  // The first layer's keys, as HND pages. Its values and the next layer's keys follow.
  T* cache;
  std::ptrdiff_t cache_stride;

  MatrixView<float> logits;  ///< gets each row's, or is null
  MatrixView<float> scores;  ///< and those after the tallies, where the sampling filters
  MatrixView<int> drawn;     ///< [streams, tokens], in host memory
};

}  // namespace microgpt::detail::grid
