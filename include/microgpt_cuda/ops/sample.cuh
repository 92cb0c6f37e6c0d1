#pragma once

#include <cstddef>

#include "microgpt_cuda/block/sampler.cuh"
#include "microgpt_cuda/core/sampling_limits.hpp"
#include "microgpt_cuda/ops/row_plan.cuh"

namespace microgpt::ops {

/// Draws a token from each row of logits, by the rule in core/sampling.hpp. A row with a NaN, or with only
/// minus infinity, gives `no_token`.
template <class T>
struct Sample {
  int* tokens = nullptr;            ///< out, [rows]
  MatrixView<const T> logits = {};  ///< [rows, vocabulary]
  Sampling sampling = {};
  const Draw* draws = nullptr;  ///< [rows], in GPU memory, so that each replay of a graph can make new draws
};

}  // namespace microgpt::ops

namespace microgpt::detail {

/// The block that decides may have to read a whole row alone, so it is as large as a block can be.
inline constexpr int deciding_threads = 1024;

template <class T>
__global__ void __launch_bounds__(RowPlan::max_threads)
    survey_kernel(ops::Sample<T> op, RowPlan plan, block::RowSummary* surveys) {
  auto& scratch = *shared_memory<block::SamplerScratch>();
  const T* logits = op.logits.row(plan.row());
  release_and_await();
  block::survey(surveys[blockIdx.x], logits, op.logits.columns, op.sampling, op.draws[plan.row()], scratch,
                plan.share());
}

/// With one share, it makes the survey too.
template <class T>
__global__ void __launch_bounds__(deciding_threads)
    decide_kernel(ops::Sample<T> op, int shares, const block::RowSummary* surveys) {
  auto& scratch = *shared_memory<block::SamplerScratch>();
  const auto row = static_cast<int>(blockIdx.x);
  const T* logits = op.logits.row(row);
  release_and_await();
  const Draw draw = op.draws[row];
  if (shares == 1) block::survey(scratch.row, logits, op.logits.columns, op.sampling, draw, scratch);
  const int token = block::decide(shares == 1 ? &scratch.row : surveys + row * shares, shares, logits,
                                  op.logits.columns, op.sampling, draw, scratch);
  if (block::thread() == 0) op.tokens[row] = token;
}

template <class T>
RowPlan plan_of(const ops::Sample<T>& op) {
  const int k = cutting_k(op.sampling, op.logits.columns);
  return RowPlan::of({"sample"}, op.logits, fits_a_list(k) ? k : 1);
}

}  // namespace microgpt::detail

namespace microgpt::ops {

/// Zero where there are enough rows to fill the GPU, and never more than a few megabytes.
template <class T>
std::size_t workspace_bytes(const Sample<T>& op) {
  return detail::plan_of(op).workspace_bytes(op.logits.rows);
}

template <class T>
MICROGPT_LOCAL void sample(const Sample<T>& op, const Context& context = {}) {
  const detail::Require require{"sample"};
  const int rows = op.logits.rows;
  validate(op.sampling);
  const detail::RowPlan plan = detail::plan_of(op);
  auto* surveys = require.workspace<block::RowSummary>(context.workspace, plan.workspace_bytes(rows));
  if (rows == 0) return;
  require.pointer("tokens", op.tokens);
  require.pointer("draws", op.draws);

  constexpr std::size_t shared = sizeof(block::SamplerScratch);
  int threads = plan.threads;
  if (plan.shares > 1) {
    detail::launch_in(context, detail::survey_kernel<T>, {rows * plan.shares, threads, shared}, op, plan,
                      surveys);
    const bool listed = detail::fits_a_list(detail::cutting_k(op.sampling, op.logits.columns));
    if (op.sampling.filters() && !listed) threads = detail::deciding_threads;
  }
  detail::launch_in(context, detail::decide_kernel<T>, {rows, threads, shared}, op, plan.shares, surveys);
}

}  // namespace microgpt::ops
