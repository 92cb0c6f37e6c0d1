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

/// What the kernels need of some rows: their logits, how each draws, and where its token goes.
template <class T>
struct SameSampling {
  MatrixView<const T> logits;
  Sampling common;
  const Draw* draws;
  int* tokens;

  __device__ const Sampling& sampling(int /*row*/) const { return common; }
  __device__ Draw draw(int row) const { return draws[row]; }
  __device__ void keep(int row, int token) const { tokens[row] = token; }
};

template <class Rows>
__global__ void __launch_bounds__(RowPlan::max_threads)
    survey_kernel(Rows rows, RowPlan plan, block::RowSummary* surveys) {
  auto& scratch = *shared_memory<block::SamplerScratch>();
  const auto* logits = rows.logits.row(plan.row());
  release_and_await();
  block::survey(surveys[blockIdx.x], logits, rows.logits.columns, rows.sampling(plan.row()),
                rows.draw(plan.row()), scratch, plan.share());
}

/// With one share, it makes the survey too.
template <class Rows>
__global__ void __launch_bounds__(deciding_threads)
    decide_kernel(Rows rows, int shares, const block::RowSummary* surveys) {
  auto& scratch = *shared_memory<block::SamplerScratch>();
  const auto row = static_cast<int>(blockIdx.x);
  const auto* logits = rows.logits.row(row);
  release_and_await();
  const Sampling& sampling = rows.sampling(row);
  const Draw draw = rows.draw(row);
  if (shares == 1) block::survey(scratch.row, logits, rows.logits.columns, sampling, draw, scratch);
  const int token = block::decide(shares == 1 ? &scratch.row : surveys + row * shares, shares, logits,
                                  rows.logits.columns, sampling, draw, scratch);
  if (block::thread() == 0) rows.keep(row, token);
}

/// A block of `threads` decides where several have made the surveys.
template <class Rows>
MICROGPT_LOCAL void launch_draws(const Rows& rows, RowPlan plan, int threads, block::RowSummary* surveys,
                                 const ops::Context& context) {
  constexpr std::size_t shared = sizeof(block::SamplerScratch);
  const int count = rows.logits.rows;
  if (plan.shares > 1)
    launch_in(context, survey_kernel<Rows>, {count * plan.shares, plan.threads, shared}, rows, plan, surveys);
  launch_in(context, decide_kernel<Rows>, {count, plan.shares > 1 ? threads : plan.threads, shared}, rows,
            plan.shares, surveys);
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

  const bool listed = detail::fits_a_list(detail::cutting_k(op.sampling, op.logits.columns));
  const int threads = op.sampling.filters() && !listed ? detail::deciding_threads : plan.threads;
  detail::launch_draws(detail::SameSampling<T>{op.logits, op.sampling, op.draws, op.tokens}, plan, threads,
                       surveys, context);
}

}  // namespace microgpt::ops
