#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "microgpt_cuda/engine/generation.hpp"

namespace microgpt {

/// A request that goes on by itself, beside the engine's others. `Engine::submit` makes one. Move-only, and
/// it may outlive its engine. One thread reads it at a time, and any thread may `cancel` it.
/// Destroying it cancels it, and waits for the step that is under way.
class Submission {
 public:
  /// Waits for the next token, in the order of `Engine::stream`. Gives nothing after the last. A failure,
  /// such as a NumericError, is thrown after the tokens that came before it, and cancels the rest.
  std::optional<Token> next() {
    detail::ScheduledSamples& samples = parts().samples;
    try {
      if (!samples.next()) return std::nullopt;
    } catch (...) {
      samples.cancel();
      throw;
    }
    if (samples.writer().complete()) parts_->done.push_back(samples.writer().sample());
    return samples.writer().take_token();
  }

  /// Whether `next` would not wait. It waits up to `timeout` for that.
  bool ready(std::chrono::duration<double> timeout = {}) { return parts().samples.ready(after(timeout)); }

  /// Whether `wait` would not wait. It waits up to `timeout` for that.
  bool done(std::chrono::duration<double> timeout = {}) { return parts().samples.done(after(timeout)); }

  /// The sample that the last token belongs to, as far as it has been read. Its text and its finish are
  /// there after its last token.
  const Sample& sample() const { return parts().samples.writer().sample(); }

  /// Reads any tokens that are left, and returns all the samples.
  std::vector<Sample> wait() {
    while (next()) continue;
    return parts_->done;
  }

  /// Stops it after the step that is under way. The tokens made by then can still be read, and each
  /// unfinished sample ends as `Finish::cancelled`.
  void cancel() { parts().samples.cancel(); }

 private:
  friend class Engine;

  struct Parts {
    Parts(std::shared_ptr<detail::EngineState> engine, const detail::Order& order, const Options& options)
        : state(std::move(engine)), samples(*state, order, options, /*submitted=*/true) {}

    std::shared_ptr<detail::EngineState> state;
    detail::ScheduledSamples samples;
    std::vector<Sample> done;
  };

  Submission(std::shared_ptr<detail::EngineState> state, const detail::Order& order, const Options& options)
      : parts_(std::make_unique<Parts>(std::move(state), order, options)) {}

  static detail::Deadline after(std::chrono::duration<double> timeout) {
    using namespace std::chrono;
    const duration<double> longest = hours(24 * 365);  // which no clock overflows by
    return steady_clock::now() + ceil<nanoseconds>(std::clamp(timeout, {}, longest));
  }

  Parts& parts() const {
    if (!parts_) throw ArgumentError("this submission has been moved from; use the one that it was moved to");
    return *parts_;
  }

  std::unique_ptr<Parts> parts_;
};

}  // namespace microgpt
