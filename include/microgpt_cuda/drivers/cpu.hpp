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
      if (request.eager) std::fill(tokens.begin(), tokens.end(), not_drawn_yet);
      for (Cursor cursor = Cursor::at_start(job); !cursor.done(job);) {
        step(job, cursor);
        if ((request.eager || cursor.done(job)) && sink(job) == Next::nothing) return;
      }
    }
  }

  void generate_into(const Request& request, int* tokens) override { run(request, tokens, nullptr); }

  Matrix logits(const Request& request) override {
    Matrix result(static_cast<int>(request.prompt_ids.size()), vocabulary_);
    std::vector<int> unused(request.samples);
    run(request, unused.data(), result.values.data());
    return result;
  }

  void logits_into(const Request& /*request*/, MatrixView<float> /*out*/) override {
    throw Error("UNWRITTEN");
  }
  std::unique_ptr<Sequence> open(int /*context*/) override { throw Error("UNWRITTEN"); }

 private:
  void step(const Job& job, Cursor& cursor) {
    const std::vector<float>& logits = decoder_.step(cursor.token, cursor.position);
    if (job.logits != nullptr) std::copy(logits.begin(), logits.end(), cursor.logits_row(job, vocabulary_));
    const int drawn = cursor.slot() < 0 ? no_token : cpu::sample(logits, job.sampling, cursor.draw(job));
    cursor.record(job, drawn);
    cursor.advance(job, drawn);
  }

  void run(const Request& request, int* tokens, float* logits) {
    for (std::uint64_t done = 0; done < request.samples; ++done) {
      Job job = request.job(done, 1);
      job.tokens = tokens + done * request.max_tokens;
      job.logits = logits;
      for (Cursor cursor = Cursor::at_start(job); !cursor.done(job);) step(job, cursor);
    }
  }

  cpu::Decoder decoder_;
  int vocabulary_;
};

}  // namespace detail

/// Runs any model on one CPU core. Needs no CUDA, and ignores the placement.
inline std::unique_ptr<Driver> cpu_driver(const Model& model, const Placement& /*placement*/) {
  return std::make_unique<detail::CpuDriver>(model);
}

}  // namespace microgpt
