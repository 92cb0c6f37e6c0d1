#pragma once

#include <algorithm>
#include <cstddef>

#include "microgpt_cuda/block/softmax_top_k.cuh"
#include "microgpt_cuda/ops/context.cuh"

namespace microgpt::ops {

inline constexpr int max_vocabulary = 1 << 20;

}  // namespace microgpt::ops

namespace microgpt::detail {

/// How rows of logits are spread over the GPU: a block for each, or where they are too few to fill it,
/// several blocks that leave their summaries in the workspace for a second kernel.
struct RowPlan {
  static constexpr int few_threads = 256;
  static constexpr int max_threads = 512;
  static constexpr int resident_threads = 1024;  // on a multiprocessor
  /// Any number of rows up to this has the same plan, so that a row's sums do not depend on its batch.
  static constexpr int batch_rows = 16;
  /// That plan's fewest shares, or a small GPU would leave a lone row to one block.
  static constexpr int batch_shares = 4;

  int threads;
  int shares;  ///< of each row

  /// Checks `logits` too.
  template <class T>
  static RowPlan of(const Require& require, MatrixView<const T> logits, int k) {
    require.sound("logits", logits);
    require.range("the vocabulary of logits", logits.columns, 1, ops::max_vocabulary);
    const int available = multiprocessors() * resident_threads;
    // Small blocks wait less at barriers, but need rows to fill the GPU, and four threads for each of the k.
    const bool fill_the_gpu = logits.rows > std::max(available / max_threads, batch_rows);
    const int threads = 4 * k <= few_threads && fill_the_gpu ? few_threads : max_threads;
    const int blocks = available / threads;
    const int shares =
        logits.rows > batch_rows ? blocks / logits.rows : std::max(blocks / batch_rows, batch_shares);
    return {threads, std::clamp(shares, 1, block::max_shares(logits.columns, threads))};
  }

  std::size_t workspace_bytes(int rows) const {
    return shares == 1 ? 0 : sizeof(block::RowSummary) * rows * shares;
  }

  __device__ int row() const { return static_cast<int>(blockIdx.x) / shares; }
  __device__ Share share() const { return {static_cast<int>(blockIdx.x) % shares, shares}; }
};

}  // namespace microgpt::detail
