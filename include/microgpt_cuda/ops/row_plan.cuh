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

  int threads;
  int shares;  ///< of each row

  /// Checks `logits` too.
  template <class T>
  static RowPlan of(const Require& require, MatrixView<const T> logits, int k) {
    require.sound("logits", logits);
    require.range("the vocabulary of logits", logits.columns, 1, ops::max_vocabulary);
    const int available = multiprocessors() * resident_threads;
    // Small blocks wait less at their barriers, but need rows to fill the GPU, and four threads for each of
    // the k.
    const int threads =
        4 * k <= few_threads && logits.rows > available / max_threads ? few_threads : max_threads;
    const int blocks = available / threads;
    return {threads,
            std::clamp(blocks / std::max(1, logits.rows), 1, block::max_shares(logits.columns, threads))};
  }

  std::size_t workspace_bytes(int rows) const {
    return shares == 1 ? 0 : sizeof(block::RowSummary) * rows * shares;
  }

  __device__ int row() const { return static_cast<int>(blockIdx.x) / shares; }
  __device__ Share share() const { return {static_cast<int>(blockIdx.x) % shares, shares}; }
};

}  // namespace microgpt::detail
