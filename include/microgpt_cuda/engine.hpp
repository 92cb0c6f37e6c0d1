// What most programs use: an Engine turns a model and a driver into text. Plain C++.
#pragma once

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstddef>
#include <functional>
#include <memory>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/drivers/driver.hpp"
#include "microgpt_cuda/engine/options.hpp"
#include "microgpt_cuda/engine/overflow.hpp"
#include "microgpt_cuda/engine/prompt.hpp"
#include "microgpt_cuda/engine/sample.hpp"
#include "microgpt_cuda/engine/sample_reader.hpp"
#include "microgpt_cuda/engine/score.hpp"
#include "microgpt_cuda/engine/session.hpp"
#include "microgpt_cuda/engine/state.hpp"

namespace microgpt {

/// Owns a model and a driver for it. Move-only. One thread may use it at a time; two engines share nothing.
/// Every call checks all its arguments before any launch, and waits for its results. A call throws an
/// ArgumentError if it would run the model during another, as from a callback, or if the engine has been
/// moved from.
class Engine {
 public:
  /// Throws a ModelError for an unsound model, and whatever the driver throws if it cannot run it.
  Engine(Model model, const DriverFactory& make_driver, const Placement& placement = {})
      : state_(std::make_shared<detail::EngineState>(std::move(model))) {
    validate(state_->model);
    if (make_driver) state_->driver = make_driver(state_->model, placement);
    if (!state_->driver)
      throw ArgumentError("the driver is null; give one such as best_driver or cpu_driver");
  }
  Engine(Engine&&) = default;
  Engine& operator=(Engine&&) = default;

  const Model& model() const { return detail::require_state(state_).model; }

  /// What ran the last call, or would run one sample.
  const DriverInfo& info() const { return detail::require_state(state_).driver->info; }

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
    const detail::Call call(state_);
    require_callback(on_sample);
    const detail::Request request = make_request(prompts, options);
    detail::SampleReader reader(model(), options);
    call.driver().generate(request, [&](const detail::Job& job) {
      return reader.read(job, [&](int /*id*/, bool last) { return !last || on_sample(reader.sample()); });
    });
  }

  /// Hands each token to `on_token` in order, as it is drawn.
  /// Returns the samples so far once that returns false; one that it cut short is `Finish::cancelled`.
  std::vector<Sample> stream(const Prompts& prompts, const Options& options,
                             const std::function<bool(const Token&)>& on_token) {
    const detail::Call call(state_);
    require_callback(on_token);
    detail::Request request = make_request(prompts, options);
    request.eager = true;
    std::vector<Sample> samples;
    detail::SampleReader reader(model(), options);
    std::size_t sent = 0;
    const auto send = [&](int id, bool last) {
      const std::string_view settled = reader.settled_text();
      const bool go_on = on_token({reader.number(), id, settled.substr(sent), last});
      sent = last ? 0 : settled.size();
      if (!last && !go_on) reader.cancel();
      if (last || !go_on) samples.push_back(reader.sample());
      return go_on;
    };
    call.driver().generate(request, [&](const detail::Job& job) { return reader.read(job, send); });
    return samples;
  }

  /// The most tokens in a sample, and so the length of a row for `generate_into`.
  int row_length(const Options& options) const {
    const int limit = options.max_tokens.value_or(model().defaults.max_tokens.value_or(INT_MAX));
    return std::clamp(limit, 1, model().config.context);
  }

  /// Leaves the tokens where they are made: `tokens` is GPU memory for a GPU driver, and host memory for the
  /// CPU's. It gets a row of `row_length(options)` for each sample. A row holds the new ids, and stops early
  /// after an end token, after `no_token` for a failed draw, or where the context is full.
  void generate_into(const Prompts& prompts, const Options& options, int* tokens) {
    if (!options.stop.empty())
      throw ArgumentError("generate_into makes no text to find stop strings in; use generate");
    const detail::Request request = make_request(prompts, options);
    if (tokens == nullptr && request.samples > 0)
      throw ArgumentError("the tokens' buffer is null; give it memory");
    detail::Call(state_).driver().generate_into(request, tokens);
  }

  /// The logits after each of the prompt's tokens: [tokens, vocabulary].
  Matrix logits(const Prompt& prompt) {
    return detail::Call(state_).driver().logits(make_request(prompt, one_step()));
  }

  /// Hands each of those rows to `on_row` in order, until it returns false. Memory stays bounded for any
  /// length. A row is valid until the callback returns.
  void logits(const Prompt& prompt, const std::function<bool(int position, const float* row)>& on_row) {
    const detail::Call call(state_);
    require_callback(on_row);
    int position = 0;
    call.driver().stream_logits(make_request(prompt, one_step()), [&](const Matrix& some) {
      for (int row = 0; row < some.rows; ++row) {
        if (!on_row(position++, some.row(row))) return false;
      }
      return true;
    });
  }

  /// The same for one prompt after another, left in `out`: [all their tokens, vocabulary]. That is GPU memory
  /// for a GPU driver, and host memory for the CPU's.
  void logits_into(const Prompts& prompts, MatrixView<float> out) {
    const detail::Request request = make_request(prompts, one_step());
    const auto rows = static_cast<int>(request.prompt_ids.size());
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
    detail::Call(state_).driver().logits_into(request, out);
  }

  /// How likely each text is at temperature 1. Its first token is only fed, so a text of one scores nothing.
  /// `Prompt::windows` cuts up one that is longer than the context. `streams` is as in Options.
  std::vector<Score> score(const Prompts& texts, int streams = 0) {
    const auto sequences =
        for_each_prompt(texts, [&](const Prompt& text) { return text.scored_ids(model()); });
    const std::size_t batch = std::max(most_logits_at_once / model().config.vocabulary, tokens_to_fill_gpu);
    std::vector<Score> scores(sequences.size());
    for (std::size_t first = 0, end = 0; first < sequences.size(); first = end) {
      std::size_t tokens = sequences[end++].size() - 1;
      while (end < sequences.size() && (tokens += sequences[end].size() - 1) <= batch) ++end;
      score_batch(&sequences[first], end - first, streams, &scores[first]);
    }
    return scores;
  }

  /// A sequence with room for `context` tokens, which goes on from call to call. Using it counts as using the
  /// engine, whose model and driver it keeps alive.
  Session session(int context) {
    if (context < 1 || context > model().config.context) {
      throw ArgumentError(detail::message("the session's context is ", context,
                                          ", but must be from 1 to the model's ", model().config.context));
    }
    return {state_, detail::Call(state_).driver().open(context), context};
  }

 private:
  // A batch to score has the larger of these, or else one text.
  static constexpr std::size_t most_logits_at_once = std::size_t{1} << 24;
  static constexpr std::size_t tokens_to_fill_gpu = 2048;

  static Options one_step(int streams = 0) { return {1, 0, 1, {}, streams}; }

  template <class Callback>
  static void require_callback(const Callback& callback) {
    if (!callback) throw ArgumentError("the callback is null; give a function");
  }

  void score_batch(const std::vector<int>* sequences, std::size_t count, int streams, Score* scores) {
    std::vector<Prompt> fed;
    std::vector<int> targets;
    for (std::size_t i = 0; i < count; ++i) {
      const std::vector<int>& ids = sequences[i];
      if (ids.size() > 1) fed.emplace_back(std::vector<int>(ids.begin(), ids.end() - 1));
      targets.insert(targets.end(), ids.begin() + 1, ids.end());
    }
    const detail::Request request = make_request(std::move(fed), one_step(streams));
    if (targets.empty()) return;
    const std::vector<double> each = detail::Call(state_).driver().log_probabilities(request, targets);
    const double* next = each.data();
    for (std::size_t i = 0; i < count; ++i) {
      const auto tokens = static_cast<int>(sequences[i].size()) - 1;
      scores[i] = {std::accumulate(next, next + tokens, 0.0), tokens};
      next += tokens;
      if (!std::isfinite(scores[i].log_probability))
        throw NumericError("the logits are not finite; " + detail::overflow_remedy(model().config));
    }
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

  detail::Request make_request(const Prompts& prompts, Options options) const {
    if (prompts.one_each) options.samples = prompts.list.size();
    if (!prompts.one_each && prompts.list.empty())
      throw ArgumentError("there is no prompt, as in Prompts that have been moved from; give one, or {}");
    validate(options);
    if (!options.stop.empty() && model().tokenizer.size() == 0)
      throw ArgumentError(
          "the model has no tokenizer, so its samples have no text; leave out the stop strings");
    detail::Request request;
    if (prompts.one_each) request.prompt_starts.push_back(0);
    for (const auto& ids :
         for_each_prompt(prompts, [&](const Prompt& prompt) { return prompt.ids(model()); })) {
      request.prompt_ids.insert(request.prompt_ids.end(), ids.begin(), ids.end());
      if (request.prompt_ids.size() > INT_MAX)
        throw ArgumentError("the prompts hold 2^31 tokens or more; split the list");
      if (prompts.one_each) request.prompt_starts.push_back(static_cast<int>(request.prompt_ids.size()));
    }
    request.max_tokens = row_length(options);
    request.context = model().config.context;
    request.end_token = model().config.end_token;
    request.first_sample = options.first_sample;
    request.samples = options.samples;
    request.streams = options.streams;
    request.sampling = options.sampling;
    request.repetition_penalty = options.repetition_penalty;
    request.eager = !options.stop.empty();
    return request;
  }

  std::shared_ptr<detail::EngineState> state_;
};

}  // namespace microgpt
