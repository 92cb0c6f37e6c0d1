#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "microgpt_cuda/core/memory_intrinsics.hpp"
#include "microgpt_cuda/ops/row_plan.cuh"

namespace microgpt::ops {

/// For each row of logits, the k best ids, in order and the lower id first on a tie, with their probabilities
/// under the softmax of the whole row. k is the outputs' number of columns, up to 256. Logits [B, T, V] are B
/// x T rows. Infinite logits share all the probability. A row with a NaN, or with only minus infinity, gives
/// `no_token` and NaN.
template <class T>
struct SoftmaxTopK {
  MatrixView<int> ids = {};              ///< [rows, k]
  MatrixView<float> probabilities = {};  ///< [rows, k]
  MatrixView<const T> logits = {};       ///< [rows, vocabulary]
};

}  // namespace microgpt::ops

namespace microgpt::detail {

struct TopKMemory {
  block::SummaryScratch scratch;
  block::RowSummary row;
};

template <class T>
__device__ void write_top_k(const ops::SoftmaxTopK<T>& op, int row, const block::RowSummary& summary) {
  const int place = block::thread();
  if (place >= op.ids.columns) return;
  const bool sound = summary.best[0].can_be_drawn();
  const warp::Rank rank = summary.best[place];
  op.ids.row(row)[place] = sound ? rank.token : no_token;
  op.probabilities.row(row)[place] =
      sound ? relative_probability(rank.logit(), summary.softmax.highest, 1) / summary.softmax.total : NAN;
}

/// Starts moving a line of a share of logits to the L2 cache, in each thread.
template <class T>
__device__ void prefetch_share(const T* logits, int vocabulary, Share share) {
  constexpr int per_line = 128 / sizeof(T);
  const int token = share_start(vocabulary, share) + block::thread() * per_line;
  if (token < share_start(vocabulary, {share.index + 1, share.count})) prefetch_line(logits + token);
}

template <int Threads, class T>
__global__ void __launch_bounds__(Threads, RowPlan::resident_threads / Threads)
    top_k_kernel(ops::SoftmaxTopK<T> op, RowPlan plan, block::RowSummary* summaries) {
  auto& [scratch, row] = *shared_memory<TopKMemory>();
  block::RowSummary& out = plan.shares == 1 ? row : summaries[blockIdx.x];
  if (plan.shares > 1) prefetch_share(op.logits.row(plan.row()), op.logits.columns, plan.share());
  release_and_await();
  block::softmax_top_k(out, op.logits.row(plan.row()), op.logits.columns, op.ids.columns, Fixed<Threads>{},
                       scratch, plan.share());
  if (plan.shares == 1) write_top_k(op, plan.row(), row);
}

template <class T>
__global__ void __launch_bounds__(RowPlan::max_threads)
    merge_top_k_kernel(ops::SoftmaxTopK<T> op, int shares, const block::RowSummary* summaries) {
  auto& [scratch, row] = *shared_memory<TopKMemory>();
  release_and_await();
  block::merge(row, summaries + blockIdx.x * shares, shares, op.ids.columns, scratch);
  write_top_k(op, static_cast<int>(blockIdx.x), row);
}

}  // namespace microgpt::detail

namespace microgpt::ops {

/// Zero where there are enough rows to fill the GPU, and never more than a few megabytes.
template <class T>
std::size_t workspace_bytes(const SoftmaxTopK<T>& op) {
  return detail::RowPlan::of({"softmax_top_k"}, op.logits, op.ids.columns).workspace_bytes(op.logits.rows);
}

template <class T>
MICROGPT_LOCAL void softmax_top_k(const SoftmaxTopK<T>& op, const Context& context = {}) {
  const detail::Require require{"softmax_top_k"};
  const int rows = op.logits.rows;
  const int k = op.ids.columns;
  const auto plan = detail::RowPlan::of(require, op.logits, k);
  require.range("k, the number of columns of ids,", k, 1, std::min(block::max_top_k, op.logits.columns));
  require.shape("ids", op.ids, rows, k);
  require.shape("probabilities", op.probabilities, rows, k);
  auto* summaries = require.workspace<block::RowSummary>(context.workspace, plan.workspace_bytes(rows));
  if (rows == 0) return;

  constexpr std::size_t shared = sizeof(detail::TopKMemory);
  using detail::RowPlan;
  const auto kernel = plan.threads == RowPlan::few_threads ? detail::top_k_kernel<RowPlan::few_threads, T>
                                                           : detail::top_k_kernel<RowPlan::max_threads, T>;
  detail::launch_in(context, kernel, {rows * plan.shares, plan.threads, shared}, op, plan, summaries);
  if (plan.shares == 1) return;
  detail::launch_in(context, detail::merge_top_k_kernel<T>, {rows, plan.threads, shared}, op, plan.shares,
                    summaries);
}

}  // namespace microgpt::ops
