#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "microgpt_cuda/backends/cpu/sampler.hpp"
#include "microgpt_cuda/engine/generation.hpp"
#include "microgpt_cuda/engine/prompt.hpp"

namespace microgpt {

/// One sequence that goes on from call to call, as a conversation needs. `Engine::session` makes one.
/// Move-only, for one thread at a time, and it may outlive its engine.
///
/// It is a list of tokens. The model runs when it next draws or needs logits, over those tokens that the
/// engine's KV cache does not hold yet. A call that throws an ArgumentError changes nothing.
class Session {
 public:
  /// Appends text or ids. Only text that comes first gets the model's special tokens.
  void feed(const Prompt& prompt) {
    prompt.require_short(model());
    const std::vector<int> ids = tokens_.empty() ? prompt.opening_ids(model()) : prompt.bare_ids(model());
    require_room(tokens_.size(), ids.size());
    append(ids);
  }

  /// Replaces all its tokens with those of `prompt`, as an editor does at each keystroke. Returns how many at
  /// the start are the same as before, and so need no new pass.
  std::size_t assign(const Prompt& prompt) {
    prompt.require_short(model());
    const std::vector<int> ids = prompt.opening_ids(model());
    require_room(0, ids.size());
    const std::size_t kept = detail::shared_length(ids, tokens_);
    rewind(kept);
    append({ids.data() + kept, ids.data() + ids.size()});
    return kept;
  }

  /// Forgets all but the first `kept` tokens.
  void rewind(std::size_t kept) {
    if (kept > tokens_.size()) {
      throw ArgumentError(
          detail::message("cannot rewind to ", kept, " tokens, since the session has only ", tokens_.size()));
    }
    if (kept < tokens_.size()) logits_.clear();
    tokens_.resize(kept);
  }

  /// Another session with the same tokens and context. The two share the KV cache of what they have in
  /// common.
  Session fork() const {
    Session other(state_, context_);
    other.tokens_ = tokens_;
    other.logits_ = logits_;
    return other;
  }

  /// The logits after the last token, which are valid until the session changes.
  const std::vector<float>& logits() {
    detail::require_state(state_);
    require_tokens();
    if (!logits_.empty()) return logits_;
    std::vector<float> row(model().config.vocabulary);
    detail::Batch(*state_, {keeping({})}, 1, length(), [&](detail::Group& group, std::uint64_t /*done*/) {
      auto sequence = std::make_unique<detail::Sequence>(group, tokens_, length());
      sequence->logits = {row.data(), 1, static_cast<int>(row.size())};
      sequence->logits_from = length() - 1;
      return sequence;
    }).finished_front();
    return logits_ = std::move(row);
  }

  /// Draws the token that `Engine::generate` would for sample number `sample`, appends it and returns it.
  /// An end token is appended like any other; `Config::is_end` tells one.
  int step(const Sampling& sampling, std::uint64_t sample = 0, float repetition_penalty = 1) {
    detail::require_state(state_);
    Options options = keeping({});
    options.max_tokens = 1;
    options.sampling = sampling;
    options.repetition_penalty = repetition_penalty;
    validate(options);
    options.first_sample = sample;  // which may be any number, since no sample follows it
    const detail::Order order = order_for(options);
    const int token = logits_.empty()
                          ? detail::draw_batch(*state_, order, options).finished_front().ids.back()
                          : draw_from_logits(options);
    if (token == no_token) throw detail::failed_draw(model().config, {sample, length() - 1});
    append({token});
    return token;
  }

  /// Draws one sample as `Engine::stream` would with these tokens as its prompt, and appends all that was
  /// drawn, an end token or a stop string too. A token's `reply` is its new text. The sample finishes as
  /// `context` where the session has no more room. If this throws, the session stays as it was.
  Sample stream(const Options& options, const std::function<bool(const Token&)>& on_token) {
    detail::require_callback(on_token);
    detail::validate_for(options, model());
    detail::require_setting(options.samples == 1, "the number of a session's samples", options.samples,
                            "1; fork it for more");
    state_->driver().require_support(options);
    detail::Order order = order_for(options);
    order.eager = true;
    detail::ScheduledSamples samples(*state_, order, keeping(options));
    std::vector<int> drawn;
    const auto keep_and_send = [&](const Token& token) {
      drawn.push_back(token.id);
      return on_token(token);
    };
    while (samples.next() && detail::send_token(samples.writer(), keep_and_send)) continue;
    tokens_ = std::move(order.prompt_ids);  // whatever the callback did to them
    tokens_.resize(tokens_.size() - samples.writer().sample().healed);
    append(drawn);
    return samples.writer().sample();
  }

  /// The same with no callback.
  Sample generate(const Options& options = {}) {
    return stream(options, [](const Token& /*token*/) { return true; });
  }

  /// All that were fed or drawn.
  const std::vector<int>& tokens() const { return tokens_; }

  /// How many more tokens fit.
  std::size_t room() const { return context_ - tokens_.size(); }

 private:
  friend class Engine;

  /// While it lasts, the KV cache keeps so many more pages that no sequence is using.
  class Allowance {
   public:
    Allowance(std::shared_ptr<detail::EngineState> state, int pages)
        : state_(std::move(state)), runtime_(detail::require_state(state_).runtime()), pages_(pages) {
      keep_more(pages);
    }
    Allowance(const Allowance&) = delete;
    Allowance& operator=(const Allowance&) = delete;
    ~Allowance() { keep_more(-pages_); }

   private:
    void keep_more(int pages) {
      const detail::Lock lock = runtime_.lock();
      runtime_.scheduler().pages().keep_more(pages);
    }

    std::shared_ptr<detail::EngineState> state_;
    detail::Runtime& runtime_;
    int pages_;
  };

  Session(std::shared_ptr<detail::EngineState> state, int context)
      : state_(std::move(state)),
        allowance_(std::make_unique<Allowance>(state_, pieces(context, detail::page_size))),
        context_(context) {}

  const Model& model() const { return detail::require_state(state_).model; }

  int length() const { return static_cast<int>(tokens_.size()); }

  static Options keeping(Options options) {
    options.reuse_prefix = true;
    return options;
  }

  detail::Order order_for(const Options& options) const {
    require_tokens();
    require_room(tokens_.size(), 1);
    detail::Order order;
    order.prompt_ids = tokens_;
    // The last token drawn needs room too, though it is not fed.
    order.bounds = {detail::token_limit(options, model()), context_ - 1};
    order.end_token = -1;
    order.first_sample = options.first_sample;
    return order;
  }

  /// The caller has seen them, and they are on the host already, so this saves a second pass.
  int draw_from_logits(const Options& options) const {
    detail::Row row;
    row.ids = tokens_.data();
    row.prompt_length = row.count = length();
    row.options = &options;
    row.draws = true;
    row.sample = options.first_sample;
    return detail::cpu::draw_token(row, logits_.data(), model().config.vocabulary);
  }

  void append(const std::vector<int>& ids) {
    if (!ids.empty()) logits_.clear();
    tokens_.insert(tokens_.end(), ids.begin(), ids.end());
  }

  void require_tokens() const {
    if (tokens_.empty()) throw ArgumentError("the session has no tokens; feed it a prompt first");
  }

  void require_room(std::size_t held, std::size_t more) const {
    if (held + more <= static_cast<std::size_t>(context_)) return;
    throw ArgumentError(
        held == 0 ? detail::message("the text has ", more, " tokens, and the session's context holds ",
                                    context_, "; shorten it, or open a longer one")
                  : detail::message("the session holds ", held, " tokens, and its context of ", context_,
                                    " has no room for ", more, " more; rewind it, or open a longer one"));
  }

  std::shared_ptr<detail::EngineState> state_;
  std::unique_ptr<Allowance> allowance_;
  int context_;
  std::vector<int> tokens_;
  std::vector<float> logits_;  // after those, or empty
};

}  // namespace microgpt
