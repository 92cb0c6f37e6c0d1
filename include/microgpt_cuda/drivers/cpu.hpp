#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "microgpt_cuda/drivers/cpu/decoder.hpp"
#include "microgpt_cuda/drivers/cpu/sampler.hpp"
#include "microgpt_cuda/drivers/driver.hpp"

namespace microgpt {
namespace detail {

class CpuDriver final : public Driver {
 public:
  explicit CpuDriver(const Model& model) : decoder_(model), vocabulary_(model.config.vocabulary) {
    info.driver = "cpu";
  }

  void generate(const Request& request, const Sink& sink) override {
    std::vector<int> tokens(request.max_tokens);
    for (std::uint64_t done = 0; done < request.samples; ++done) {
      Job job = request.job(done, 1);
      job.tokens = tokens.data();
      for (Cursor cursor = Cursor::at_start(job); !cursor.done(job);) {
        const int drawn =
            cpu::sample(decoder_.step(cursor.token, cursor.position), job.sampling, cursor.draw(job));
        cursor.record(job, drawn);
        cursor = cursor.after(job, drawn);
      }
      if (!sink(job)) return;
    }
  }

  Matrix logits(const std::vector<int>& tokens) override {
    Matrix result(static_cast<int>(tokens.size()), vocabulary_);
    for (int position = 0; position < result.rows; ++position) {
      std::copy_n(decoder_.step(tokens[position], position).begin(), vocabulary_, result.row(position));
    }
    return result;
  }

 private:
  cpu::Decoder decoder_;
  int vocabulary_;
};

}  // namespace detail

/// Runs any model on one CPU core. Needs no CUDA, and ignores the placement.
inline std::unique_ptr<Driver> cpu_driver(const Model& model, const Placement& /*placement*/) {
  return std::make_unique<detail::CpuDriver>(model);
}

}  // namespace microgpt
