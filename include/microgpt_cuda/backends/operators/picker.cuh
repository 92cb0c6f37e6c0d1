// The end of a step: each row draws its token by its own options, and feeds it to the next step.
#pragma once

#include <cstddef>
#include <tuple>

#include "microgpt_cuda/backends/operators/kernels.cuh"
#include "microgpt_cuda/backends/operators/step_table.cuh"
#include "microgpt_cuda/backends/operators/tallies.cuh"
#include "microgpt_cuda/backends/operators/weights.cuh"
#include "microgpt_cuda/ops/sample.cuh"

namespace microgpt::detail::operators {

/// Writes the scores that tokens are drawn from, and leaves the model's own logits for their probabilities.
template <class = void>
__global__ void adjust_kernel(MatrixView<float> scores, MatrixView<const float> logits,
                              MatrixView<const Tally> tallies, const Pick* picks, int blocks_per_row) {
  const int row = static_cast<int>(blockIdx.x) / blocks_per_row;
  const int first = static_cast<int>(blockIdx.x) % blocks_per_row * block::threads() + block::thread();
  release_and_await();
  const Pick pick = picks[row];
  for (int token = first; token < logits.columns; token += blocks_per_row * block::threads()) {
    const float logit = logits.row(row)[token];
    scores.row(row)[token] = pick.adjusts ? adjust(logit, tallies.row(row)[token], pick.penalties) : logit;
  }
}

/// The rows of a step, for the sampler's kernels.
struct PickedRows {
  MatrixView<const float> logits;
  Pick* picks;
  Tokens tokens;
  MatrixView<Tally> tallies;
  int* drawn;  ///< in host memory: [2, max_rows], for even and odd steps

  __device__ Sampling sampling(int row) const { return picks[row].sampling; }
  __device__ Draw draw(int row) const { return picks[row].draw; }

  __device__ void keep(int row, int token) const {
    Pick& pick = picks[row];
    drawn[pick.steps++ % 2 * max_rows + row] = token;
    if (!pick.feeds_back || token == no_token) return;
    tokens.ids[row] = token;
    tokens.positions[row] = ++pick.draw.position;
    if (pick.adjusts) tallies.row(row)[token].uses += Tally::drawn;
  }
};

class MICROGPT_LOCAL Picker {
 public:
  explicit Picker(int vocabulary) : tallies(vocabulary), vocabulary_(vocabulary) {}

  Tallies tallies;

  /// Not during the capture of a graph.
  void reserve(int rows, bool adjusts) {
    const std::size_t size = static_cast<std::size_t>(rows) * padded(vocabulary_);
    logits_.make_room(size);
    surveys_.make_room(static_cast<std::size_t>(rows) * plan(rows).shares);
    if (!adjusts) return;
    scores_.make_room(size);
    tallies.reserve(rows);
  }

  /// What a graph depends on.
  auto addresses() const {
    return std::tuple{logits_.data(), scores_.data(), surveys_.data(), tallies.view().data};
  }

  MatrixView<float> logits(int rows) const {
    return {logits_.data(), rows, vocabulary_, padded(vocabulary_)};
  }
  MatrixView<float> scores(int rows) const {
    return {scores_.data(), rows, vocabulary_, padded(vocabulary_)};
  }

  /// Each row's token, once that step of the run is done. The GPU can read them too.
  const int* drawn(int step) const { return drawn_.data() + step % 2 * max_rows; }

  /// Enqueues the draws from `logits`.
  void draw(const StepTable& table, const StepShape& shape, const ops::Context& queue) const {
    const int rows = shape.rows;
    if (shape.adjusts) {
      const int blocks = pieces(vocabulary_, 4 * row_threads);
      launch_in(queue, adjust_kernel<>, {rows * blocks, row_threads}, scores(rows), logits(rows),
                tallies.view(), table.picks, blocks);
    }
    const PickedRows picked{shape.adjusts ? scores(rows) : logits(rows), table.picks, table.tokens,
                            tallies.view(), drawn_.data()};
    launch_draws(picked, plan(rows), deciding_threads, surveys_.data(), queue);
  }

 private:
  /// For any options, since a graph does not know them.
  RowPlan plan(int rows) const { return RowPlan::of<float>({"sample"}, logits(rows), block::max_top_k); }

  int vocabulary_;
  Buffer<float> logits_;
  Buffer<float> scores_;
  Buffer<block::RowSummary> surveys_;
  Buffer<int, Memory::pinned> drawn_{2 * max_rows};
};

}  // namespace microgpt::detail::operators
