// Log-probabilities, worked out on the GPU so that no row of logits has to reach the host.
#pragma once

#include <algorithm>
#include <cstddef>

#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/ops/softmax_top_k.cuh"
#include "microgpt_cuda/runtime/logprobs.hpp"
#include "microgpt_cuda/runtime/options.hpp"

namespace microgpt::detail::operators {

struct RowReport {
  Logprob target;
  Logprob top[Options::max_logprobs];
};

template <class = void>
__global__ void __launch_bounds__(RowPlan::max_threads)
    summarize_kernel(block::RowSummary* summaries, MatrixView<const float> logits, int k, RowPlan plan) {
  block::softmax_top_k(summaries[blockIdx.x], logits.row(plan.row()), logits.columns, k,
                       Fixed<RowPlan::max_threads>{}, *shared_memory<block::SummaryScratch>(), plan.share());
}

/// A target that is no token counts as token 0.
template <class = void>
__global__ void __launch_bounds__(RowPlan::max_threads)
    report_kernel(RowReport* reports, MatrixView<const float> logits, const int* targets, int k, int shares,
                  const block::RowSummary* summaries) {
  auto& [scratch, summary] = *shared_memory<TopKMemory>();
  const auto row = static_cast<int>(blockIdx.x);
  block::merge(summary, summaries + row * shares, shares, k, scratch);
  const warp::SoftmaxSum softmax = summary.softmax;
  const auto of = [&](int token, float logit) {
    return Logprob{token, logit - softmax.highest - logf(softmax.total)};
  };
  const int place = block::thread();
  if (place < k) reports[row].top[place] = of(summary.best[place].token, summary.best[place].logit());
  if (place > 0) return;
  const int target = max(targets[row], 0);
  reports[row].target = of(target, logits.row(row)[target]);
}

/// Has a number of slots in host memory, each for one row's report.
class MICROGPT_LOCAL Reporter {
 public:
  /// No report may be under way.
  void reserve(int slots) { reports_.make_room(slots); }

  /// Enqueues a report for each row of `logits`, into the slots from `first`. The GPU can read `targets`.
  void enqueue(int first, MatrixView<const float> logits, const int* targets, int top, cudaStream_t stream) {
    vocabulary_ = logits.columns;
    const int k = std::clamp(top, 1, vocabulary_);
    const RowPlan plan = RowPlan::of({"log-probabilities"}, logits, block::max_top_k);
    summaries_.make_room(static_cast<std::size_t>(logits.rows) * plan.shares);
    launch(summarize_kernel<>, {logits.rows * plan.shares, plan.threads, sizeof(TopKMemory), stream},
           summaries_.data(), logits, k, plan);
    launch(report_kernel<>, {logits.rows, plan.threads, sizeof(TopKMemory), stream}, reports_.data() + first,
           logits, targets, k, plan.shares, summaries_.data());
  }

  /// Once the stream has got there. `top` is no more than was enqueued.
  TokenLogprobs read(int slot, int top) const {
    const RowReport& report = reports_.data()[slot];
    return {
        report.target.token, report.target.logprob, {report.top, report.top + std::min(top, vocabulary_)}};
  }

 private:
  int vocabulary_ = 0;
  Buffer<block::RowSummary> summaries_;
  Buffer<RowReport, Memory::pinned> reports_;
};

}  // namespace microgpt::detail::operators
