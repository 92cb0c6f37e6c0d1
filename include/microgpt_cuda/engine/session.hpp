#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "microgpt_cuda/backends/cpu/sampler.hpp"
#include "microgpt_cuda/drivers/driver.hpp"
#include "microgpt_cuda/engine/options.hpp"
#include "microgpt_cuda/engine/overflow.hpp"
#include "microgpt_cuda/engine/prompt.hpp"
#include "microgpt_cuda/engine/state.hpp"

namespace microgpt {

/// One sequence that goes on from call to call, as a conversation needs. Its KV cache is kept, except by
/// microGPT's own kernels, which start over. `Engine::session` makes one. Move-only. The model runs when
/// logits are next needed, over all the tokens that are new by then. A call that throws an ArgumentError
/// changes nothing. It may outlive its engine.
class Session {
 public:
  /// Appends text or ids. Only text that comes first gets the model's special tokens.
  void feed(const Prompt& prompt) {
    prompt.require_short(model());
    const std::vector<int> ids = tokens_.empty() ? prompt.opening_ids(model()) : prompt.bare_ids(model());
    require_room(ids.size());
    tokens_.insert(tokens_.end(), ids.begin(), ids.end());
  }

  /// The logits after the last token, which are valid until the session changes.
  const std::vector<float>& logits() {
    const detail::Call call(state_);
    if (tokens_.empty()) throw ArgumentError("the session has no tokens; feed it a prompt first");
    if (logits_.empty() || cached_ < length()) {
      logits_ = sequence_->feed(tokens_, std::min(cached_, length() - 1));
      cached_ = length();
    }
    return logits_;
  }

  /// Draws the token that `Engine::generate` would for sample number `sample`, appends it and returns it.
  /// An end token is appended like any other; `Config::is_end` tells one.
  int step(const Sampling& sampling, std::uint64_t sample = 0, float repetition_penalty = 1) {
    validate(Options{1, 0, {}, sampling, 0, repetition_penalty});
    require_room(1);
    std::vector<float> scores = logits();
    detail::cpu::penalize_repeats(scores, tokens_, repetition_penalty);
    const Draw draw{sample, length() - 1};
    const int token = detail::cpu::sample(scores, sampling, draw);
    if (token == no_token) throw detail::failed_draw(model().config, draw);
    tokens_.push_back(token);
    return token;
  }

  /// Forgets all but the first `kept` tokens.
  void rewind(std::size_t kept) {
    if (kept > tokens_.size()) {
      throw ArgumentError(
          detail::message("cannot rewind to ", kept, " tokens, since the session has only ", tokens_.size()));
    }
    tokens_.resize(kept);
    if (cached_ > length()) logits_.clear();
    cached_ = std::min(cached_, length());
  }

  /// All that were fed or drawn.
  const std::vector<int>& tokens() const { return tokens_; }

  /// How many more tokens fit.
  std::size_t room() const { return context_ - tokens_.size(); }

 private:
  friend class Engine;

  Session(std::shared_ptr<detail::EngineState> state, std::unique_ptr<detail::Sequence> sequence, int context)
      : state_(std::move(state)), sequence_(std::move(sequence)), context_(context) {}

  const Model& model() const { return detail::require_state(state_).model; }

  int length() const { return static_cast<int>(tokens_.size()); }

  void require_room(std::size_t count) const {
    if (count <= room()) return;
    throw ArgumentError(detail::message("the session holds ", tokens_.size(), " tokens, and its context of ",
                                        context_, " has no room for ", count,
                                        " more; rewind it, or open a longer one"));
  }

  std::shared_ptr<detail::EngineState> state_;
  std::unique_ptr<detail::Sequence> sequence_;
  int context_;
  std::vector<int> tokens_;
  int cached_ = 0;             // how many of them the sequence has
  std::vector<float> logits_;  // after those, or empty
};

}  // namespace microgpt
