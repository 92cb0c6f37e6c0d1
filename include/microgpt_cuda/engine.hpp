// What most programs use: an Engine turns a model and a driver into text. Plain C++.
#pragma once

#include <algorithm>
#include <climits>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/macros.hpp"
#include "microgpt_cuda/drivers/driver.hpp"
#include "microgpt_cuda/engine/choosing.hpp"
#include "microgpt_cuda/engine/feeding.hpp"
#include "microgpt_cuda/engine/generation.hpp"
#include "microgpt_cuda/engine/options.hpp"
#include "microgpt_cuda/engine/prompt.hpp"
#include "microgpt_cuda/engine/session.hpp"
#include "microgpt_cuda/engine/submission.hpp"

namespace microgpt {

/// Owns a model and a driver for it. Move-only. Any number of threads may call it at once, and their requests
/// share its steps. Every call checks all its arguments before any launch, and all but `submit` wait for
/// their results. One that runs the model throws an ArgumentError from one of the engine's own callbacks, and
/// any call does if the engine has been moved from.
class Engine {
 public:
  /// Throws a ModelError for an unsound model, and whatever the driver throws if it cannot run it.
  Engine(Model model, const DriverFactory& make_driver, const Placement& placement = {},
         const Capacity& capacity = {})
      : state_(Prebuilt<>::make_state(std::move(model), make_driver, placement, capacity)) {}
  Engine(Engine&&) = default;
  Engine& operator=(Engine&&) = default;

  const Model& model() const { return detail::require_state(state_).model; }

  /// What ran the last call, or would run one sample.
  const DriverInfo& info() const { return detail::require_state(state_).info(); }

  Usage usage() const {
    detail::Runtime& runtime = detail::require_state(state_).runtime();
    const detail::Lock lock = runtime.lock();
    return runtime.scheduler().usage();
  }

  /// Lets a long call be given up, as for Ctrl-C. A thread that waits in a call of the engine or its sessions
  /// calls `poll` between steps, at most every 50 ms, and what that throws ends the call. Submissions and
  /// microGPT's own kernels do not poll. Set it before other threads use the engine.
  void poll_with(std::function<void()> poll) { detail::require_state(state_).poll = std::move(poll); }

  std::vector<Sample> generate(const Prompts& prompts, const Options& options = {}) {
    std::vector<Sample> samples;
    generate(prompts, options, [&](const Sample& sample) {
      samples.push_back(sample);
      return true;
    });
    return samples;
  }

  /// Hands the samples to `on_sample` in order, until it returns false. Memory stays bounded for any count.
  void generate(const Prompts& prompts, const Options& options,
                const std::function<bool(const Sample&)>& on_sample) {
    Prebuilt<>::generate(*this, prompts, options, on_sample);
  }

  /// Hands each token to `on_token` in order, as it is drawn.
  /// Returns the samples so far once that returns false; one that it cut short is `Finish::cancelled`.
  std::vector<Sample> stream(const Prompts& prompts, const Options& options,
                             const std::function<bool(const Token&)>& on_token) {
    return Prebuilt<>::stream(*this, prompts, options, on_token);
  }

  /// Starts a request, and returns at once. Throws QueueFull if the engine's `Capacity` has no room for it.
  Submission submit(const Prompts& prompts, const Options& options = {}) {
    detail::Order order = make_order(prompts, options);
    order.eager = true;
    state_->driver().require_support(options);
    return {state_, order, options};
  }

  /// The most tokens in a sample, and so the length of a row for `generate_into`.
  int row_length(const Options& options) const { return detail::token_limit(options, model()); }

  /// Leaves the tokens where they are made: `tokens` is GPU memory for a GPU driver, and host memory for the
  /// CPU's. It gets a row of `row_length(options)` for each sample. A row holds the new ids, and stops early
  /// after an end token, after `no_token` for a failed draw, or where the context is full.
  void generate_into(const Prompts& prompts, const Options& options, int* tokens) {
    if (!options.stop.empty())
      throw ArgumentError("generate_into makes no text to find stop strings in; use generate");
    if (options.heal) throw ArgumentError("generate_into cannot say which tokens it healed; use generate");
    const detail::Call call(state_);
    const detail::Order order = make_order(prompts, options);
    if (order.samples == 0) return;
    if (tokens == nullptr) throw ArgumentError("the tokens' buffer is null; give it memory");
    if (state_->use_small_kernel(order, options, [&](auto& kernel) { kernel.generate_into(order, tokens); }))
      return;
    const detail::Backend& backend = state_->runtime().backend();
    backend.accept_buffer(tokens, "the tokens' buffer");
    for (detail::Batch batch = draw_batch(*state_, order, options); !batch.empty(); batch.pop()) {
      const detail::Sequence& sample = batch.finished_front();
      backend.write(tokens, &sample.ids[sample.prompt_length], sample.drawn());
      tokens += order.bounds.max_tokens;
    }
  }

  /// The logits after each of the prompt's tokens: [tokens, vocabulary].
  Matrix logits(const Prompt& prompt) {
    const detail::Call call(state_);
    const detail::Order order = make_order(prompt, one_step());
    Matrix all;
    if (state_->use_small_kernel(order, {}, [&](auto& kernel) { all = kernel.logits(order); })) return all;
    all = Matrix(static_cast<int>(order.prompt_ids.size()), model().config.vocabulary);
    write_logits(*state_, order, {all.row(0), all.rows, all.columns}, /*on_device=*/false);
    return all;
  }

  /// Hands each of those rows to `on_row` in order, until it returns false. Memory stays bounded for any
  /// length. A row is valid until the callback returns.
  void logits(const Prompt& prompt, const std::function<bool(int position, const float* row)>& on_row) {
    const detail::Call call(state_);
    detail::require_callback(on_row);
    const detail::Order order = make_order(prompt, one_step());
    Matrix all;
    if (!state_->use_small_kernel(order, {}, [&](auto& kernel) { all = kernel.logits(order); }))
      return stream_logits(call.state(), order, on_row);
    for (int row = 0; row < all.rows && on_row(row, all.row(row));) ++row;
  }

  /// The same for one prompt after another, left in `out`: [all their tokens, vocabulary]. That is GPU memory
  /// for a GPU driver, and host memory for the CPU's.
  void logits_into(const Prompts& prompts, MatrixView<float> out) {
    const detail::Call call(state_);
    const detail::Order order = make_order(prompts, one_step());
    const auto rows = static_cast<int>(order.prompt_ids.size());
    const int columns = model().config.vocabulary;
    if (out.rows != rows || out.columns != columns) {
      throw ArgumentError(detail::message("the logits' view has shape [", out.rows, ", ", out.columns,
                                          "], but the prompts' tokens and the vocabulary need [", rows, ", ",
                                          columns, "]"));
    }
    detail::require_setting(out.stride >= columns, "the logits' stride", out.stride,
                            "at least the vocabulary");
    if (rows == 0) return;
    if (out.data == nullptr) throw ArgumentError("the logits' view is null; give it memory");
    if (state_->use_small_kernel(order, {}, [&](auto& kernel) { kernel.logits_into(order, out); })) return;
    state_->runtime().backend().accept_buffer(out.data, "the logits' buffer");
    write_logits(*state_, order, out, /*on_device=*/true);
  }

  /// How likely each text is at temperature 1. Its first token is only fed, so a text of one scores nothing.
  /// `Prompt::windows` cuts up one that is longer than the context. `streams` is as in Options.
  std::vector<Score> score(const Prompts& texts, int streams = 0) {
    const detail::Call call(state_);
    const auto ids = for_each_prompt(texts, [&](const Prompt& text) { return text.scored_ids(model()); });
    detail::Order order = make_order(std::vector<Prompt>{}, one_step(streams));
    order.samples = ids.size();
    std::vector<Score> scores(ids.size());
    for (std::size_t i = 0; i < ids.size(); ++i) scores[i].tokens = static_cast<int>(ids[i].size()) - 1;
    const auto on_kernel = [&](auto& kernel) {
      score_on_kernel(kernel, order, model().config.vocabulary, ids, scores);
    };
    if (!state_->use_small_kernel(order, {}, on_kernel)) score_on_backend(*state_, ids, streams, scores);
    for (const Score& each : scores) detail::require_finite(each.log_probability, model().config);
    return scores;
  }

  /// How likely each whole label is to follow `prompt`, in their order. A label is tokenized with the
  /// prompt's end, so a space between them can be part of either. The prompt runs once, and stays in the KV
  /// cache as with `Options::reuse_prefix`.
  std::vector<Choice> choose(const Prompt& prompt, const std::vector<std::string>& labels) {
    const detail::Call call(state_);
    return detail::choose(call.state(), prompt.ids(model()), labels);
  }

  /// A sequence with room for `context` tokens, which goes on from call to call. It keeps the engine's model
  /// and driver alive.
  Session session(int context) {
    if (context < 1 || context > model().config.context) {
      throw ArgumentError(detail::message("the session's context is ", context,
                                          ", but must be from 1 to the model's ", model().config.context));
    }
    return {state_, context};
  }

 private:
  /// The commonest calls, which reach the model's checks and the whole scheduler, and so are slow to compile.
  /// This is a template so that microgpt_cuda::engine can hold its instance, while Engine stays one class in
  /// files with and without that library. Bodies inside the class would be compiled again for inlining.
  template <class Unused = void>
  struct Prebuilt {
    MICROGPT_LOCAL static std::shared_ptr<detail::EngineState> make_state(Model&& model,
                                                                          const DriverFactory& make_driver,
                                                                          const Placement& placement,
                                                                          const Capacity& capacity);
    MICROGPT_LOCAL static void generate(Engine& engine, const Prompts& prompts, const Options& options,
                                        const std::function<bool(const Sample&)>& on_sample);
    MICROGPT_LOCAL static std::vector<Sample> stream(Engine& engine, const Prompts& prompts,
                                                     const Options& options,
                                                     const std::function<bool(const Token&)>& on_token);
  };

  static Options one_step(int streams = 0) {
    Options options;
    options.max_tokens = 1;
    options.streams = streams;
    return options;
  }

  /// `convert(prompt)` for each, with its number in the list added to any complaint.
  template <class Convert>
  static std::vector<std::vector<int>> for_each_prompt(const Prompts& prompts, Convert convert) {
    std::vector<std::vector<int>> result;
    try {
      for (const Prompt& prompt : prompts.list) result.push_back(convert(prompt));
    } catch (const ArgumentError& error) {
      if (!prompts.one_each) throw;
      throw ArgumentError(detail::message("text ", result.size() + 1, " of the list: ", error.what()));
    }
    return result;
  }

  detail::Order make_order(const Prompts& prompts, Options options) const {
    if (prompts.one_each) options.samples = prompts.list.size();
    if (!prompts.one_each && prompts.list.empty())
      throw ArgumentError("there is no prompt, as in Prompts that have been moved from; give one, or {}");
    detail::validate_for(options, model());
    detail::Order order;
    if (prompts.one_each) order.prompt_starts.push_back(0);
    for (const auto& ids :
         for_each_prompt(prompts, [&](const Prompt& prompt) { return prompt.ids(model()); })) {
      order.prompt_ids.insert(order.prompt_ids.end(), ids.begin(), ids.end());
      if (order.prompt_ids.size() > INT_MAX)
        throw ArgumentError("the prompts hold 2^31 tokens or more; split the list");
      if (prompts.one_each) order.prompt_starts.push_back(static_cast<int>(order.prompt_ids.size()));
    }
    order.bounds = {row_length(options), model().config.context};
    order.end_token = model().config.end_token;
    order.first_sample = options.first_sample;
    order.samples = options.samples;
    order.streams = options.streams;
    order.sampling = options.sampling;
    order.eager = !options.stop.empty();
    return order;
  }

  std::shared_ptr<detail::EngineState> state_;
};

template <class Unused>
std::shared_ptr<detail::EngineState> Engine::Prebuilt<Unused>::make_state(Model&& model,
                                                                          const DriverFactory& make_driver,
                                                                          const Placement& placement,
                                                                          const Capacity& capacity) {
  return std::make_shared<detail::EngineState>(std::move(model), make_driver, placement, capacity);
}

template <class Unused>
void Engine::Prebuilt<Unused>::generate(Engine& engine, const Prompts& prompts, const Options& options,
                                        const std::function<bool(const Sample&)>& on_sample) {
  const detail::Call call(engine.state_);
  detail::require_callback(on_sample);
  detail::for_each_token(
      call.state(), engine.make_order(prompts, options), options,
      [&](detail::SampleWriter& writer) { return !writer.complete() || on_sample(writer.sample()); });
}

template <class Unused>
std::vector<Sample> Engine::Prebuilt<Unused>::stream(Engine& engine, const Prompts& prompts,
                                                     const Options& options,
                                                     const std::function<bool(const Token&)>& on_token) {
  const detail::Call call(engine.state_);
  detail::require_callback(on_token);
  detail::Order order = engine.make_order(prompts, options);
  order.eager = true;
  std::vector<Sample> samples;
  detail::for_each_token(call.state(), order, options, [&](detail::SampleWriter& writer) {
    const bool go_on = detail::send_token(writer, on_token);
    if (writer.complete()) samples.push_back(writer.sample());
    return go_on;
  });
  return samples;
}

#ifdef MICROGPT_COMPILED
extern template struct Engine::Prebuilt<>;
#endif

}  // namespace microgpt
