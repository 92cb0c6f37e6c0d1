// One sample, or one text to score, on its way through the scheduler.
#pragma once

#include <algorithm>
#include <climits>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "microgpt_cuda/runtime/backend.hpp"
#include "microgpt_cuda/runtime/ending.hpp"
#include "microgpt_cuda/runtime/guide.hpp"
#include "microgpt_cuda/runtime/healing.hpp"

namespace microgpt::detail {

/// What the sequences of one call share.
struct Group {
  Options options;
  Bounds bounds = {};
  bool one_prompt = false;  ///< whether they are several, and all start from the same ids
  bool submitted = false;   ///< whether they go on while no caller waits for them
  int running = 0;          ///< the scheduler's count
};

struct Sequence {
  /// Only feeds its first `fed` ids, for their logits or the log-probabilities of the ids after them.
  Sequence(Group& its_group, std::vector<int> prompt, int fed)
      : group(its_group), ids(std::move(prompt)), prompt_length(static_cast<int>(ids.size())), to_feed(fed) {}

  /// Draws sample number `its_number`.
  Sequence(Group& its_group, std::vector<int> prompt, const Model& model, std::uint64_t its_number)
      : Sequence(its_group, std::move(prompt), 0) {
    number = its_number;
    ending = std::make_unique<Ending>(model, group.options, group.bounds, /*wants_text=*/false);
    ending->begin(ids.data(), prompt_length);
    std::optional<TokenMask> first_draw;
    if (auto healing = group.options.heal ? heal(ids, model, group.options) : std::nullopt) {
      prompt_length -= healing->taken_back;
      taken_back.assign(ids.begin() + prompt_length, ids.end());
      ids.resize(prompt_length);
      ending->take_back(ids.data(), prompt_length);
      first_draw = std::move(healing->first_draw);
    }
    if (const int vocabulary = model.config.vocabulary;
        first_draw || group.options.mask || group.options.constraint)
      guide = std::make_unique<Guide>(group.options, number, vocabulary, ending->end_tokens(vocabulary),
                                      std::move(first_draw));
    to_feed = prompt_length;
  }

  Group& group;
  std::vector<int> ids;  ///< the prompt, and then the tokens drawn. A failed draw leaves `no_token` last
  int prompt_length;
  std::vector<int> taken_back;  ///< the rest of the prompt, which healing draws again
  int scored_from = 0;          ///< the first position whose next id gets a log-probability, if any does
  int to_feed;                  ///< the positions that must be in the KV cache before it can draw or is done
  std::uint64_t number = 0;
  std::unique_ptr<Ending> ending;  ///< if it draws

  // Its caller may change these between steps.
  MatrixView<float> logits = {};  ///< for the positions from `logits_from` on. Feeding waits at its last row
  int logits_from = INT_MAX;
  bool logits_on_device = false;
  bool cancelled = false;

  // What its caller reads.
  std::vector<TokenLogprobs> logprobs;
  std::vector<TokenLogprobs> prompt_logprobs;
  std::vector<int> guessed;  ///< which of the drawn tokens took no pass of their own, in rising order
  int reused = 0;
  int most_cached = 0;                 ///< how far it has ever been fed
  const DriverInfo* ran_on = nullptr;  ///< what made its first decoding step, or until then its last step
  std::exception_ptr failure;
  bool finished = false;  ///< nothing above will change any more
  bool retired = false;   ///< and the scheduler is done with it

  // The scheduler's own.
  PageTable pages;
  int cached = 0;  ///< positions that they hold
  bool running = false;
  bool has_decoded = false;
  bool suspect = false;          ///< it was in a step that threw, and so makes its next alone
  std::uint64_t last_step = 0;   ///< that it was in, or that it arrived after
  std::unique_ptr<Guide> guide;  ///< if any of its draws has a mask

  int drawn() const { return static_cast<int>(ids.size()) - prompt_length; }

  double scored_sum() const {
    double sum = 0;
    for (const TokenLogprobs& each : prompt_logprobs) sum += each.logprob;
    return sum;
  }

  bool is_masked() const { return guide && guide->masks_next(); }

  /// The most positions that it can come to need.
  int final_length() const { return ending ? to_feed + ending->tokens_left() - 1 : to_feed; }

  /// The first position that must be fed again even if the cache has it, since its logits are wanted.
  int first_wanted() const { return std::min({to_feed - 1, logits_from, first_unscored()}); }

  /// Whether it waits for its caller to take some logits.
  bool paused() const { return most_cached == logits_end(); }

  /// Its next row, of up to `most` tokens.
  Row next_row(int most) const {
    Row row = row_at(cached);
    const int unscored = first_unscored();  // a row scores all its tokens or none
    row.count = std::min(
        {most, to_feed - cached, logits_end() - cached, cached < unscored ? unscored - cached : most});
    if (cached >= unscored) row.scored = std::min(row.end(), prompt_length - 1) - cached;
    if (const int first = std::max(logits_from, most_cached); first < row.end()) {
      row.logits = {logits.row(first - logits_from), row.end() - first, logits.columns, logits.stride};
      row.logits_on_device = logits_on_device;
    }
    row.draws = ending && row.end() == to_feed;
    const bool kept = drawn() > 0 || group.options.reuse_prefix;
    row.decodes = kept && row.count == 1 && row.end() == to_feed && row.scored == 0;
    return row;
  }

  /// A row that draws its first token from another sample's pass over the same prompt.
  Row following_row() const {
    Row row = row_at(prompt_length);
    row.draws = true;
    return row;
  }

 private:
  int logits_end() const { return logits_from + logits.rows; }

  int first_unscored() const {
    const int first = scored_from + static_cast<int>(prompt_logprobs.size());
    return group.options.prompt_logprobs && first < prompt_length - 1 ? first : INT_MAX;
  }

  Row row_at(int position) const {
    Row row{ids.data(), prompt_length, position};
    row.options = &group.options;
    row.sample = number;
    return row;
  }
};

}  // namespace microgpt::detail
