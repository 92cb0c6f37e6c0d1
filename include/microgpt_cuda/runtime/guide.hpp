// Makes one sample's masks, from its constraint, its caller's function or token healing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "microgpt_cuda/runtime/backend.hpp"

namespace microgpt::detail {

/// A pass of the model is steered once. It feeds the last token and any guesses, and so can draw several.
class Guide {
 public:
  /// `options` must outlive it. A `first` mask holds for the first draw alone.
  Guide(const Options& options, std::uint64_t sample, int vocabulary, std::vector<int> end_tokens,
        std::optional<TokenMask> first)
      : options_(options), sample_(sample), vocabulary_(vocabulary), end_tokens_(std::move(end_tokens)) {
    if (first) steer_.masks.push_back(std::move(*first));
  }

  /// Whether every draw has a mask.
  bool lasts() const { return options_.mask || options_.constraint; }
  bool masks_next() const { return lasts() || !steer_.masks.empty(); }

  const Steer& steer() const { return steer_; }

  /// A run's first pass has no guesses.
  void start_run() {
    guesses_.clear();
    if (steer_.masks.size() > 1) steer_.masks.resize(1);
    is_steered_ = false;
  }

  /// Whether the pass that makes the next token has its `steer` already.
  bool is_steered() const { return is_steered_; }

  /// Makes that, so that the pass after it has up to `most_guesses`.
  void look_ahead(int most_guesses) {
    if (options_.constraint && !matcher_) matcher_ = start_matching(*options_.constraint);
    for (; matcher_ && matched_ < drawn_.size(); ++matched_) matcher_->add(drawn_[matched_]);
    if (steer_.masks.empty()) steer_.masks.push_back(next_mask());
    for (const int guess : guesses_) {
      matcher_->add(guess);
      steer_.masks.push_back(next_mask());
    }
    // After a banned guess, a mask might allow nothing, though no sample could get there.
    const bool guesses = matcher_ && most_guesses > 0 && options_.logit_bias.empty();
    steer_.expected = guesses ? matcher_->forced(1 + most_guesses) : std::vector<int>{};
    if (!guesses_.empty()) matcher_->take_back(static_cast<int>(guesses_.size()));
    is_steered_ = true;
  }

  void add(int token) {
    drawn_.push_back(token);
    is_steered_ = !guesses_.empty() && token == guesses_.front();
    if (is_steered_) {
      guesses_.erase(guesses_.begin());
      steer_.masks.erase(steer_.masks.begin());
      return;
    }
    const std::vector<int>& expected = steer_.expected;
    const bool as_expected = guesses_.empty() && !expected.empty() && token == expected.front();
    guesses_.assign(as_expected ? expected.begin() + 1 : expected.end(), expected.end());
    steer_ = {};
  }

 private:
  TokenMask next_mask() const {
    TokenMask mask(vocabulary_);
    matcher_ ? ask_matcher(mask) : options_.mask(sample_, drawn_, mask);
    if (mask.vocabulary() != vocabulary_) mask = TokenMask(vocabulary_);
    bool banned_any = false;
    for (const auto& [token, bias] : options_.logit_bias) {
      if (bias != -infinity) continue;
      banned_any |= mask.allows(token);
      mask.forbid(token);
    }
    if (mask.allows_any()) return mask;
    throw ArgumentError(message("the ", matcher_ ? "constraint" : "mask", " of sample ", sample_, " after ",
                                drawn_.size(), " new tokens must allow at least one of the model's ",
                                vocabulary_, " tokens", banned_any ? " that no logit bias bans" : ""));
  }

  void ask_matcher(TokenMask& mask) const {
    if (end_tokens_.empty())
      throw ArgumentError("the model has no end token, which a constraint needs to finish an answer");
    matcher_->allow_next(mask);
    const bool may_end = matcher_->is_complete();
    for (const int token : end_tokens_) may_end ? mask.allow(token) : mask.forbid(token);
  }

  const Options& options_;
  std::uint64_t sample_;
  int vocabulary_;
  std::vector<int> end_tokens_;
  std::vector<int> drawn_;
  std::unique_ptr<ConstraintMatcher> matcher_;
  std::size_t matched_ = 0;   // of `drawn_`
  std::vector<int> guesses_;  // of the pass that makes the next token, from that token on
  Steer steer_;
  bool is_steered_ = false;
};

}  // namespace microgpt::detail
