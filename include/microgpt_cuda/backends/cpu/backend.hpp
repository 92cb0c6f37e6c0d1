#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "microgpt_cuda/backends/cpu/decoder.hpp"
#include "microgpt_cuda/backends/cpu/drafter.hpp"
#include "microgpt_cuda/backends/cpu/sampler.hpp"
#include "microgpt_cuda/runtime/backend.hpp"

namespace microgpt::detail::cpu {

/// Makes one pass a run, on the calling thread and a pool. With a draft, that stands for several steps.
class CpuBackend final : public Backend {
  static_assert(Cache::page_size == page_size);

 public:
  CpuBackend(const Model& model, int threads) : pool_(threads), network_(model, pool_), cache_(model.config) {
    // The system hands out more memory than it has, so no allocation would say that the cache is full.
    const std::int64_t half_the_memory = std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE) / 2;
    const auto page_bytes = static_cast<std::int64_t>(sizeof(float)) * page_size * model.config.cache_width();
    traits = {chunk_tokens, 1 + Drafter::most_guesses, streams, PageBudget::of(page_bytes, half_the_memory)};
    info_.driver = "cpu";
  }

  void resize_pages(int count) override {
    if (count == 0) cache_ = Cache(network_.config);
    cache_.grow(count);
  }
  void copy_page(int from, int to) override { cache_.copy(from, to); }
  const DriverInfo& info() override { return info_; }

  int start(const std::vector<Row>& rows, int most_steps) override {
    rows_ = rows;
    drafted_.clear();
    has_stopped_ = false;
    if (const int room = rows.size() == 1 ? drafter_.room_after(rows[0], most_steps) : 0; room > 0) {
      drafted_ = drafter_.step(rows[0], room);
      return static_cast<int>(drafted_.size());
    }
    // A tiny model's step takes little longer than its planning, which a run of steps saves.
    feeds_back_ = most_steps > 1 &&
                  std::all_of(rows.begin(), rows.end(), [](const Row& row) { return row.logits.rows == 0; });
    if (!feeds_back_) return 1;
    ids_.resize(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      ids_[i].assign(rows[i].ids, rows[i].ids + rows[i].end());
      rows_[i].ids = ids_[i].data();
    }
    return most_steps;
  }

  void stop() override { has_stopped_ = true; }

  bool next(std::vector<Outcome>& outcomes) override {
    if (!drafted_.empty()) {
      outcomes[0] = std::move(drafted_.front());
      drafted_.erase(drafted_.begin());
      return true;
    }
    if (has_stopped_) return false;
    runs_.clear();
    for (const Row& row : rows_)
      runs_.push_back({row.ids + row.position, row.count, row.position, row.pages});
    decoder_.feed(runs_);
    list_wanted();
    for (std::size_t first = 0; first < wanted_.size(); first += logits_at_once)
      hand_out(first, std::min(first + logits_at_once, wanted_.size()), outcomes);
    if (feeds_back_) feed_back(outcomes);
    return true;
  }

 private:
  /// Enough that reading the weights costs little beside the products.
  static constexpr int chunk_tokens = 128;
  /// The same, and few enough that a call's first samples come soon.
  static constexpr int streams = 16;
  static constexpr std::size_t logits_at_once = 32;

  /// A row's use for the logits after one of the pass's tokens.
  struct Use {
    int token;
    int row;
    int offset;  ///< in the row, where -1 is the last token of the row before
  };

  /// Makes each row's token its row of the run's next step.
  void feed_back(const std::vector<Outcome>& outcomes) {
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      has_stopped_ = has_stopped_ || outcomes[i].token == no_token;
      ids_[i].push_back(outcomes[i].token);
      rows_[i].ids = ids_[i].data();
      ++rows_[i].position;
    }
  }

  void list_wanted() {
    wanted_.clear();
    int first_token = 0;
    for (int index = 0; index < static_cast<int>(rows_.size()); ++index) {
      const Row& row = rows_[index];
      const int trailing = std::max(row.logits.rows, row.draws ? 1 : 0);
      for (int offset = row.count == 0 ? -1 : 0; offset < row.count; ++offset) {
        if (offset >= row.count - trailing || offset < row.scored)
          wanted_.push_back({first_token + offset, index, offset});
      }
      first_token += row.count;
    }
  }

  void hand_out(std::size_t first, std::size_t end, std::vector<Outcome>& outcomes) {
    tokens_.clear();
    for (std::size_t i = first; i < end; ++i) {
      tokens_.push_back(wanted_[i].token);
      outcomes[wanted_[i].row].scored.resize(rows_[wanted_[i].row].scored);
    }
    const Matrix& logits = decoder_.logits(tokens_);
    constexpr int cost_of_a_logit = 16;  // in multiplications
    pool_.split(logits.rows, std::int64_t{cost_of_a_logit} * logits.columns, [&](int begin, int stop) {
      for (int i = begin; i < stop; ++i) {
        const Use& use = wanted_[first + i];
        take(outcomes[use.row], rows_[use.row], use.offset, logits.row(i));
      }
    });
  }

  void take(Outcome& outcome, const Row& row, int offset, const float* logits) const {
    const int vocabulary = network_.config.vocabulary;
    if (const int index = offset - (row.count - row.logits.rows); row.logits.rows > 0 && index >= 0)
      std::copy_n(logits, vocabulary, row.logits.row(index));
    if (offset >= 0 && offset < row.scored) {
      outcome.scored[offset] = logprobs_of(logits, vocabulary, row.ids[row.position + offset + 1],
                                           row.options->logprobs.value_or(0));
    }
    if (row.draws && offset == row.count - 1) draw(outcome, row, logits, vocabulary);
  }

  Pool pool_;
  Network network_;
  Cache cache_;
  Decoder decoder_{network_, cache_, pool_};
  Drafter drafter_{network_.config, decoder_};
  DriverInfo info_;
  std::vector<Row> rows_;
  std::vector<std::vector<int>> ids_;  // each row's, in a run of several steps
  bool feeds_back_ = false;
  bool has_stopped_ = false;
  std::vector<Outcome> drafted_;  // that `next` has yet to give
  std::vector<Run> runs_;
  std::vector<Use> wanted_;
  std::vector<int> tokens_;
};

}  // namespace microgpt::detail::cpu
