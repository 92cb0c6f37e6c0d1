#pragma once

#ifdef MICROGPT_COMPILED
#include "microgpt_cuda/drivers/compiled.hpp"
#else

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "microgpt_cuda/backends/cpu/decoder.hpp"
#include "microgpt_cuda/backends/cpu/sampler.hpp"
#include "microgpt_cuda/drivers/driver.hpp"

namespace microgpt {
namespace detail {

class CpuDriver final : public Driver {
 public:
  CpuDriver(const Model& model, int threads) : pool_(threads), network_(model, pool_) { info.driver = "cpu"; }

  void generate(const Request& request, const Sink& sink) override {
    std::vector<int> tokens(request.max_tokens);
    for (std::uint64_t done = 0; done < request.samples; ++done) {
      if (request.eager) std::fill(tokens.begin(), tokens.end(), not_drawn_yet);
      if (make_sample(request, done, tokens.data(), sink) == Next::nothing) return;
    }
  }

  void generate_into(const Request& request, int* tokens) override {
    const Sink unread = [](const Job& /*job*/) { return Next::tokens; };
    for (std::uint64_t done = 0; done < request.samples; ++done)
      make_sample(request, done, tokens + done * request.max_tokens, unread);
  }

  Matrix logits(const Request& request) override {
    Matrix result(static_cast<int>(request.prompt_ids.size()), network_.config.vocabulary);
    logits_into(request, {result.values.data(), result.rows, result.columns});
    return result;
  }

  void logits_into(const Request& request, MatrixView<float> out) override {
    for_each_logits(request,
                    [&](int row, const float* logits) { std::copy_n(logits, out.columns, out.row(row)); });
  }

  void stream_logits(const Request& request, const LogitsSink& sink) override {
    for (std::uint64_t done = 0; done < request.samples; ++done) {
      const Cursor cursor = Cursor::at_start(request.job(done, 1));
      for (int position = 0; position < cursor.prompt_length; position += most_tokens_at_once) {
        const int count = std::min(most_tokens_at_once, cursor.prompt_length - position);
        decoder_.feed(&request.prompt_ids[cursor.prompt_start + position], count, position);
        if (!sink(decoder_.logits(count))) return;
      }
    }
  }

  std::vector<double> log_probabilities(const Request& request, const std::vector<int>& targets) override {
    std::vector<double> result(targets.size());
    for_each_logits(request, [&](int row, const float* logits) {
      result[row] = log_probability(logits, network_.config.vocabulary, targets[row]);
    });
    return result;
  }

  std::unique_ptr<Sequence> open(int /*context*/) override {
    return std::make_unique<CpuSequence>(network_, pool_);
  }

 private:
  /// Enough that reading the weights costs little beside the products, and few enough to stay in the cache.
  static constexpr int most_tokens_at_once = 32;

  /// As `Sequence::feed`.
  static std::vector<float>& logits_after(cpu::Decoder& decoder, const std::vector<int>& ids, int known) {
    const auto length = static_cast<int>(ids.size());
    for (int position = known; position < length; position += most_tokens_at_once)
      decoder.feed(&ids[position], std::min(most_tokens_at_once, length - position), position);
    return decoder.logits(1).values;
  }

  class CpuSequence final : public Sequence {
   public:
    CpuSequence(const cpu::Network& network, cpu::Pool& pool) : decoder_(network, pool) {}

    std::vector<float> feed(const std::vector<int>& ids, int known) override {
      return logits_after(decoder_, ids, known);
    }

   private:
    cpu::Decoder decoder_;
  };

  /// Writes the sample that follows `done` others to `row`, and returns the sink's last answer.
  Next make_sample(const Request& request, std::uint64_t done, int* row, const Sink& sink) {
    Job job = request.job(done, 1);
    job.tokens = row;
    Cursor cursor = Cursor::at_start(job);
    const int* prompt = job.prompt_ids + cursor.prompt_start;
    ids_.assign(prompt, prompt + cursor.prompt_length);
    cursor.position = cursor.prompt_length - 1;
    const bool prompt_is_cached = done > 0 && job.prompt_starts == nullptr;
    for (int known = prompt_is_cached ? cursor.position : 0;; known = ++cursor.position) {
      std::vector<float>& logits = logits_after(decoder_, ids_, known);
      cpu::penalize_repeats(logits, ids_, request.repetition_penalty);
      const int drawn = cpu::sample(logits, job.sampling, cursor.draw(job));
      cursor.record(job, drawn);
      const bool last =
          drawn == no_token || network_.config.is_end(drawn) || cursor.position == cursor.last_position;
      const Next next = last || request.eager ? sink(job) : Next::tokens;
      if (last || next != Next::tokens) return next;
      ids_.push_back(drawn);
    }
  }

  /// Calls `use(row, logits)` for each of the prompts' ids, from any of the threads.
  template <class Use>
  void for_each_logits(const Request& request, Use use) {
    int done = 0;
    stream_logits(request, [&](const Matrix& logits) {
      pool_.split(logits.rows, logits.columns, [&](int first, int end) {
        for (int token = first; token < end; ++token) use(done + token, logits.row(token));
      });
      done += logits.rows;
      return true;
    });
  }

  cpu::Pool pool_;
  cpu::Network network_;
  cpu::Decoder decoder_{network_, pool_};
  std::vector<int> ids_;  // of the sample in progress, its prompt included
};

}  // namespace detail

/// Runs any model on the cores that this process may use. Needs no CUDA, and ignores the placement.
inline std::unique_ptr<Driver> cpu_driver(const Model& model, const Placement& /*placement*/) {
  return std::make_unique<detail::CpuDriver>(model, detail::cpu::usable_cores());
}

}  // namespace microgpt

#endif  // MICROGPT_COMPILED
