// Speculative decoding on the CPU: one pass over a sequence's last token and some guesses at the next ones.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "microgpt_cuda/backends/cpu/decoder.hpp"
#include "microgpt_cuda/backends/cpu/sampler.hpp"
#include "microgpt_cuda/core/drafts.hpp"

namespace microgpt::detail::cpu {

class Drafter {
 public:
  static constexpr int most_guesses = tall_tile - 1;

  /// `decoder` must outlive it.
  Drafter(const Config& config, Decoder& decoder)
      : decoder_(decoder), gains_(config.parameters() >= fewest_parameters) {}

  /// How many guesses may follow `row`, when it is alone in a run of up to `most_steps`.
  int room_after(const Row& row, int most_steps) const {
    if (!row.decodes || !row.draws || row.steer != nullptr || row.logits.rows > 0) return 0;
    return std::min({row.options->draft.value_or(gains_ ? most_guesses : 0), most_guesses, most_steps - 1});
  }

  /// Feeds `row` and up to `room` guesses. Returns the outcomes of as many steps as that stands for.
  /// A wrong guess leaves its keys and values past the sequence's end, where nothing reads them.
  std::vector<Outcome> step(Row row, int room) {
    if (!memory_) memory_ = std::make_unique<drafts::Memory>();
    const int length = row.end();
    ids_.assign(row.ids, row.ids + length);
    ids_.resize(length + room + 1);
    row.ids = ids_.data();
    const int match = drafts::best_match(row.ids, length);
    const int guesses = row.options->draft
                            ? drafts::guess(*memory_, ids_.data(), length, match, room, 0)
                            : drafts::guess(*memory_, ids_.data(), length, match, room, row_cost, extra_cost);

    decoder_.feed({{row.ids + row.position, 1 + guesses, row.position, row.pages}});
    std::vector<int> tokens(1 + guesses);
    std::iota(tokens.begin(), tokens.end(), 0);
    const Matrix& logits = decoder_.logits(tokens);

    std::vector<Outcome> outcomes;
    for (int index = 0; index <= guesses; ++index, ++row.position) {
      Outcome& outcome = outcomes.emplace_back();
      outcome.guessed = index > 0;
      draw(outcome, row, logits.row(index), logits.columns);
      if (std::exchange(ids_[row.end()], outcome.token) != outcome.token) break;
    }
    drafts::learn(*memory_, row.ids, length, match, row.ids + length, static_cast<int>(outcomes.size()));
    return outcomes;
  }

 private:
  // A pass of several rows takes about 1 + extra_cost + guesses x row_cost times as long as a pass of one,
  // since it writes out the widened weights that a single row uses straight from registers.
  static constexpr float row_cost = 0.15F;
  static constexpr float extra_cost = 0.45F;
  /// A smaller model's weights are so near at hand that rows save too little by sharing them.
  static constexpr std::int64_t fewest_parameters = 4'000'000;

  Decoder& decoder_;
  bool gains_;
  std::unique_ptr<drafts::Memory> memory_;  // from the first draft on
  std::vector<int> ids_;                    // the sequence, and then the guesses
};

}  // namespace microgpt::detail::cpu
