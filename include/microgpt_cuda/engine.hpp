// What most programs use: an Engine turns a model and a driver into text. Plain C++.
#pragma once

#include <algorithm>
#include <climits>
#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/drivers/driver.hpp"
#include "microgpt_cuda/engine/options.hpp"
#include "microgpt_cuda/engine/prompt.hpp"
#include "microgpt_cuda/engine/sample.hpp"
#include "microgpt_cuda/engine/score.hpp"

namespace microgpt {

/// Owns a model and a driver for it. Move-only. One thread may use it at a time; two engines share nothing.
/// Every call checks all its arguments before any launch, and waits for its results. A callback must not
/// call the engine that called it.
class Engine {
 public:
  /// Throws a ModelError for an unsound model, and whatever the driver throws if it cannot run it.
  Engine(Model model, const DriverFactory& make_driver, const Placement& placement = {})
      : model_(std::make_unique<const Model>(std::move(model))) {
    validate(*model_);
    driver_ = make_driver(*model_, placement);
  }

  const Model& model() const { return *model_; }

  /// What ran the last call, or would run one sample.
  const DriverInfo& info() const { return driver_->info; }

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
    detail::SampleReader reader(model_->tokenizer, options.first_sample);
    driver_->generate(make_request(prompts, options), [&](const Job& job) {
      return reader.read(job, [&](int /*id*/, bool last) { return !last || on_sample(reader.sample()); })
                 ? Driver::Next::tokens
                 : Driver::Next::nothing;
    });
  }

  /// Hands each token to `on_token` in order, as it is drawn.
  /// Returns the samples so far once that returns false; one that it cut short is `Finish::cancelled`.
  std::vector<Sample> stream(const Prompts& prompts, const Options& options,
                             const std::function<bool(const Token&)>& on_token) {
    std::vector<Sample> samples;
    detail::SampleReader reader(model_->tokenizer, options.first_sample);
    std::size_t sent = 0;
    const auto send = [&](int id, bool last) {
      const Sample& sample = reader.sample();
      const std::size_t settled = last ? sample.text.size() : model_->tokenizer.settled(sample.text);
      const bool go_on =
          on_token({sample.number, id, std::string_view(sample.text).substr(sent, settled - sent), last});
      sent = last ? 0 : settled;
      if (last || !go_on) samples.push_back(sample);
      return go_on;
    };
    Request request = make_request(prompts, options);
    request.eager = true;
    driver_->generate(request, [&](const Job& job) {
      return reader.read(job, send) ? Driver::Next::tokens : Driver::Next::nothing;
    });
    return samples;
  }

  /// The most tokens in a sample, and so the length of a row for `generate_into`.
  int row_length(const Options& options) const {
    return std::min(options.max_tokens.value_or(INT_MAX), model_->config.context);
  }

  /// Leaves the tokens where they are made: `tokens` is GPU memory for a GPU driver, and host memory for the
  /// CPU's. It gets a row of `row_length(options)` for each sample. A row holds the new ids, and stops early
  /// after the end token, after `no_token` for a failed draw, or where the context is full.
  void generate_into(const Prompts& prompts, const Options& options, int* tokens) {
    driver_->generate_into(make_request(prompts, options), tokens);
  }

  /// The logits after each of the prompt's tokens: [tokens, vocabulary].
  Matrix logits(const Prompt& prompt) { return driver_->logits(make_request(prompt, one_step())); }

  /// How likely each text is at temperature 1. `streams` is as in Options.
  std::vector<Score> score(const Prompts& texts, int streams = 0) {
    const auto sequences =
        for_each_prompt(texts, [&](const Prompt& text) { return text.scored_ids(*model_); });
    const Config& config = model_->config;
    const std::size_t batch =
        std::max<std::size_t>(1, most_logits_at_once / config.context / config.vocabulary);
    std::vector<Score> scores(sequences.size());
    for (std::size_t first = 0; first < sequences.size(); first += batch) {
      const std::size_t end = std::min(first + batch, sequences.size());
      std::vector<Prompt> fed;
      for (std::size_t i = first; i < end; ++i)
        fed.emplace_back(std::vector<int>(sequences[i].begin(), sequences[i].end() - 1));
      const Matrix logits = driver_->logits(make_request(std::move(fed), one_step(streams)));
      int row = 0;
      for (std::size_t i = first; i < end; ++i) {
        for (std::size_t next = 1; next < sequences[i].size(); ++next) {
          scores[i].add(logits.row(row++), config.vocabulary, sequences[i][next]);
        }
      }
    }
    return scores;
  }

 private:
  static constexpr std::size_t most_logits_at_once = std::size_t{1} << 24;

  static Options one_step(int streams = 0) { return {1, 0, 1, {}, streams}; }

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

  Request make_request(const Prompts& prompts, Options options) const {
    if (prompts.one_each) options.samples = prompts.list.size();
    validate(options);
    Request request;
    if (prompts.one_each) request.prompt_starts.push_back(0);
    for (const auto& ids :
         for_each_prompt(prompts, [&](const Prompt& prompt) { return prompt.ids(*model_); })) {
      request.prompt_ids.insert(request.prompt_ids.end(), ids.begin(), ids.end());
      if (request.prompt_ids.size() > INT_MAX)
        throw ArgumentError("the prompts hold 2^31 tokens or more; split the list");
      if (prompts.one_each) request.prompt_starts.push_back(static_cast<int>(request.prompt_ids.size()));
    }
    request.max_tokens = row_length(options);
    request.context = model_->config.context;
    request.end_token = model_->config.end_token;
    request.first_sample = options.first_sample;
    request.samples = options.samples;
    request.streams = options.streams;
    request.sampling = options.sampling;
    return request;
  }

  std::unique_ptr<const Model> model_;  // on the heap, so that the driver's reference survives a move
  std::unique_ptr<Driver> driver_;
};

}  // namespace microgpt
