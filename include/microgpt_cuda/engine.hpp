// What most programs use: an Engine turns a model and a driver into text. Plain C++.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/drivers/driver.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt {

/// What a sample starts from. The default is the model's start token alone.
class Prompt {
 public:
  Prompt() = default;
  /// UTF-8 text, which gets the model's start token before it.
  Prompt(std::string text) : content_(std::move(text)) {}
  Prompt(const char* text) : content_(text) {}
  /// Ids, which are fed exactly as given.
  Prompt(std::vector<int> ids) : content_(std::move(ids)) {}

  /// The ids that `model` is fed. Throws an ArgumentError if it cannot take them.
  std::vector<int> ids(const Model& model) const {
    const Config& config = model.config;
    const auto* text = std::get_if<std::string>(&content_);
    std::vector<int> ids =
        text != nullptr ? model.tokenizer.encode(*text) : std::get<std::vector<int>>(content_);
    if (text != nullptr) ids.insert(ids.begin(), config.start_token);
    if (ids.empty()) throw ArgumentError("the prompt has no ids; give at least one");
    if (ids.size() > static_cast<std::size_t>(config.context)) {
      throw ArgumentError(detail::message(
          "the prompt has ", ids.size(), " tokens", text != nullptr ? " with its start token" : "",
          ", and the model's context holds ", config.context, "; shorten it"));
    }
    for (const int id : ids) {
      if (id < 0 || id >= config.vocabulary) {
        throw ArgumentError(detail::message("the prompt holds id ", id, ", and the model's ids are 0 to ",
                                            config.vocabulary - 1));
      }
    }
    return ids;
  }

 private:
  std::variant<std::string, std::vector<int>> content_;
};

struct Options {
  std::uint64_t samples = 1;
  std::uint64_t first_sample = 0;  ///< a sample's text depends on its number and the seed, not on the others
  std::optional<int> max_tokens;   ///< the most new tokens in a sample; the context limits them anyway
  Sampling sampling;
};

/// Throws an ArgumentError that names the first option that is out of range.
inline void validate(const Options& options) {
  const auto require = [](bool holds, const char* name, auto value, const char* range) {
    if (!holds) throw ArgumentError(detail::message(name, " is ", value, ", but must be ", range));
  };
  const auto [temperature, top_k, top_p, seed] = options.sampling;
  require(temperature >= 0 && temperature <= Sampling::max_temperature, "the temperature", temperature,
          "from 0 (greedy) to 1e30");
  require(top_k >= 0, "top-k", top_k, "0 (off) or more");
  require(top_p >= 0 && top_p <= 1, "top-p", top_p, "from 0 to 1 (off)");
  require(options.max_tokens.value_or(1) >= 1, "the token limit", options.max_tokens.value_or(1),
          "1 or more");
  require(options.samples <= std::numeric_limits<std::uint64_t>::max() - options.first_sample,
          "the first sample", options.first_sample, "low enough that the last one's number fits in 64 bits");
}

/// Why a sample stopped.
enum class Finish {
  end,      ///< the model drew its end token
  length,   ///< it reached `Options::max_tokens`
  context,  ///< it filled the context
};

constexpr const char* name(Finish finish) {
  switch (finish) {
    case Finish::end:
      return "end";
    case Finish::length:
      return "length";
    default:
      return "context";
  }
}

struct Sample {
  std::uint64_t number = 0;
  std::string text;         ///< the prompt's included
  std::vector<int> tokens;  ///< the new ids, without the end token
  Finish finish = Finish::end;

  /// How many tokens were drawn, the end token included.
  std::size_t drawn() const { return tokens.size() + (finish == Finish::end ? 1 : 0); }
};

/// Owns a model and a driver for it. Move-only. One thread may use it at a time; two engines share nothing.
/// Every call waits for its results.
class Engine {
 public:
  /// Throws a ModelError for an unsound model, and whatever the driver throws if it cannot run it.
  Engine(Model model, const DriverFactory& make_driver, const Placement& placement = {})
      : model_(std::make_unique<const Model>(std::move(model))) {
    validate(*model_);
    driver_ = make_driver(*model_, placement);
  }

  const Model& model() const { return *model_; }
  const DriverInfo& info() const { return driver_->info; }

  std::vector<Sample> generate(const Prompt& prompt, const Options& options = {}) {
    std::vector<Sample> samples;
    generate(prompt, options, [&](const Sample& sample) {
      samples.push_back(sample);
      return true;
    });
    return samples;
  }

  /// Hands the samples to `on_sample` in order, until it returns false. Memory stays bounded for any count.
  /// `on_sample` must not call this engine.
  void generate(const Prompt& prompt, const Options& options,
                const std::function<bool(const Sample&)>& on_sample) {
    validate(options);
    std::vector<int> ids = prompt.ids(*model_);
    const std::string prompt_text = model_->tokenizer.decode(ids);
    // The last token drawn is never fed, so it needs no position.
    const int room = model_->config.context - static_cast<int>(ids.size()) + 1;
    const Request request{std::move(ids),           std::min(room, options.max_tokens.value_or(room)),
                          model_->config.end_token, options.first_sample,
                          options.samples,          options.sampling};
    Sample sample;
    driver_->generate(request, [&](const Job& job) {
      for (int index = 0; index < job.samples; ++index) {
        sample.text = prompt_text;
        sample.finish = job.max_tokens == room ? Finish::context : Finish::length;
        read_sample(job, index, sample);
        if (!on_sample(sample)) return false;
      }
      return true;
    });
  }

  /// The logits after each of the prompt's tokens: [tokens, vocabulary].
  Matrix logits(const Prompt& prompt) { return driver_->logits(prompt.ids(*model_)); }

 private:
  /// Fills in `sample`, which comes with the prompt's text and the finish for a row that does not end early.
  void read_sample(const Job& job, int index, Sample& sample) const {
    sample.number = job.first_sample + index;
    sample.tokens.clear();
    for (int slot = 0; slot < job.max_tokens; ++slot) {
      const int token = job.row(index)[slot];
      if (token == no_token) {
        throw NumericError(detail::message(
            "the logits of sample ", sample.number, " at position ", job.prompt_length - 1 + slot,
            " are NaN or all minus infinity; the model's weights are too large"));
      }
      if (token == job.end_token) {
        sample.finish = Finish::end;
        return;
      }
      sample.tokens.push_back(token);
      sample.text += model_->tokenizer.tokens()[token];
    }
  }

  std::unique_ptr<const Model> model_;  // on the heap, so that the driver's reference survives a move
  std::unique_ptr<Driver> driver_;
};

}  // namespace microgpt
