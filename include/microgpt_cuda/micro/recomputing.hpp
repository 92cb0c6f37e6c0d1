#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "microgpt_cuda/backends/cpu/sampler.hpp"
#include "microgpt_cuda/micro/kernel.hpp"
#include "microgpt_cuda/runtime/backend.hpp"

namespace microgpt::detail {

/// A small kernel as a backend, for sessions and submitted requests where it was asked for by name. Its
/// cache is on the chip, where nothing outlasts a launch, so each row starts over and its pages are empty.
class Recomputing final : public Backend {
 public:
  Recomputing(std::unique_ptr<Kernel> kernel, const Config& config)
      : kernel_(std::move(kernel)), config_(config) {
    traits.chunk_tokens = config.context;
  }

  void resize_pages(int /*count*/) override {}
  void copy_page(int /*from*/, int /*to*/) override {}
  const DriverInfo& info() override { return kernel_->info; }

  int start(const std::vector<Row>& rows, int /*most_steps*/) override {
    rows_ = &rows;
    return 1;
  }

  bool next(std::vector<Outcome>& outcomes) override {
    std::transform(rows_->begin(), rows_->end(), outcomes.begin(), [&](const Row& row) { return run(row); });
    return true;
  }

 private:
  Outcome run(const Row& row) {
    const Order order{
        {row.ids, row.ids + row.end()}, {}, {1, config_.context}, config_.end_token, row.sample, 1, 0,
        row.options->sampling};
    Outcome outcome;
    if (row.logits.data != nullptr) {
      const Matrix all = kernel_->logits(order);
      for (int i = 0; i < row.logits.rows; ++i)
        std::copy_n(all.row(all.rows - row.logits.rows + i), all.columns, row.logits.row(i));
    }
    if (row.adjusts()) {  // as Session::step may, on any driver
      cpu::draw(outcome, row, kernel_->logits(order).row(row.end() - 1), config_.vocabulary);
    } else if (row.draws) {
      kernel_->generate(order, [&](const Job& job) {
        outcome.token = *job.tokens;
        return Kernel::Next::job;
      });
    }
    return outcome;
  }

  std::unique_ptr<Kernel> kernel_;
  const Config& config_;
  const std::vector<Row>* rows_ = nullptr;
};

}  // namespace microgpt::detail
