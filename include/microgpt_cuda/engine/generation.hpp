// Samples, token by token and in order: from the scheduler, or from one of microGPT's own kernels.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "microgpt_cuda/engine/batch.hpp"
#include "microgpt_cuda/engine/sample_writer.hpp"

namespace microgpt::detail {

inline int longest_prompt(const Order& order) {
  auto longest = static_cast<int>(order.prompt_starts.empty() ? order.prompt_ids.size() : 0);
  for (std::size_t i = 1; i < order.prompt_starts.size(); ++i)
    longest = std::max(longest, order.prompt_starts[i] - order.prompt_starts[i - 1]);
  return longest;
}

/// A sequence for each sample of `order`. That must outlive the batch, unless it is `submitted`.
inline Batch draw_batch(EngineState& state, const Order& order, const Options& options,
                        bool submitted = false) {
  const int longest = longest_prompt(order);
  return {state,
          {options, order.bounds, order.prompt_starts.empty() && order.samples > 1, submitted},
          order.samples,
          longest + order.bounds.most_drawn(longest) - 1,
          [&](Group& group, std::uint64_t done) {
            return std::make_unique<Sequence>(group, order.prompt(done), state.model,
                                              order.first_sample + done);
          }};
}

/// Reads such a batch.
class ScheduledSamples {
 public:
  ScheduledSamples(EngineState& state, const Order& order, const Options& options, bool submitted = false)
      : batch_(draw_batch(state, order, options, submitted)),
        writer_(state.model, batch_.options(), order.bounds),
        eager_(order.eager) {}

  SampleWriter& writer() { return writer_; }
  void cancel() { batch_.cancel(); }

  /// Whether `next` would return before `deadline`, or throw.
  bool ready(Deadline deadline) try {
    return batch_.empty() || batch_.until(HasUnread{read()}, deadline);
  } catch (...) {
    return true;
  }

  /// Whether every sample is finished before `deadline`.
  bool done(Deadline deadline) { return batch_.until_all_finish(deadline); }

  /// Gives the writer the next token, or ends a sample that was cancelled. False after the last.
  bool next() {
    if (batch_.empty()) return false;
    if (!whole_) fetch();
    const Sequence& front = batch_.front();
    if (whole_) take_next(front);
    if (writer_.complete()) begin(front);
    token_ ? writer_.add(*token_, logprobs_ ? &*logprobs_ : nullptr) : writer_.cancel();
    if (guessed_) ++writer_.sample().guessed;
    if (writer_.complete()) pop();
    return true;
  }

 private:
  struct HasUnread {
    int read;
    bool operator()(const Sequence& front) const { return front.drawn() > read; }
  };

  /// How many of the front's tokens the writer has.
  int read() const { return writer_.complete() ? 0 : writer_.length(); }

  void begin(const Sequence& front) {
    const auto length = static_cast<int>(prompt_.size());
    const int kept = token_ ? front.prompt_length : length;  // with no token, the prompt's text stays whole
    writer_.begin(front.number, prompt_.data(), length);
    if (kept < length) writer_.take_back(prompt_.data(), kept);
    writer_.sample().healed = length - kept;
    writer_.sample().guessed = 0;
  }

  void fetch() {
    if (!eager_) {
      take_start(batch_.finished_front());
      whole_ = true;
      return;
    }
    batch_.until(HasUnread{read()}, Deadline::max(), [&](const Sequence& front) {
      if (writer_.complete()) take_start(front);
      take_next(front);
    });
  }

  void take_start(const Sequence& front) {
    prompt_.assign(front.ids.begin(), front.ids.begin() + front.prompt_length);
    prompt_.insert(prompt_.end(), front.taken_back.begin(), front.taken_back.end());
    writer_.sample().prompt_logprobs = front.prompt_logprobs;
    writer_.sample().reused = front.reused;
  }

  void take_next(const Sequence& front) {
    const std::size_t index = read();
    token_ = front.drawn() > read() ? std::optional(front.ids[front.prompt_length + index]) : std::nullopt;
    logprobs_ = index < front.logprobs.size() ? std::optional(front.logprobs[index]) : std::nullopt;
    guessed_ = std::binary_search(front.guessed.begin(), front.guessed.end(), read());
  }

  void pop() {
    whole_ = false;
    batch_.pop();
  }

  Batch batch_;
  SampleWriter writer_;
  bool eager_;
  bool whole_ = false;  // the front is finished, and so can be read with no lock
  // Copies of what the scheduler may move.
  std::vector<int> prompt_;
  std::optional<int> token_;
  std::optional<TokenLogprobs> logprobs_;
  bool guessed_ = false;
};

/// Calls `on_token(writer)` after each token, until it returns false.
template <class OnToken>
void read_jobs(Kernel& kernel, const Order& order, SampleWriter& writer, OnToken on_token) {
  std::uint64_t number = order.first_sample;  // of the first that has not been read to its end
  kernel.generate(order, [&](const Job& job) {
    for (auto index = static_cast<int>(number - job.first_sample); index < job.samples; ++index, ++number) {
      if (writer.complete()) {
        const Cursor start = Cursor::at_start(job, index);
        writer.begin(number, job.prompt_ids + start.prompt_start, start.prompt_length);
      }
      for (const int* next = job.row(index) + writer.length(); !writer.complete(); ++next) {
        const int token = *next;
        if (token == Kernel::not_drawn_yet) return Kernel::Next::tokens;
        writer.add(token);
        if (!on_token(writer)) return Kernel::Next::nothing;
      }
    }
    return Kernel::Next::job;
  });
}

/// The same, by whichever takes the call.
template <class OnToken>
void for_each_token(EngineState& state, const Order& order, const Options& options, OnToken on_token) {
  const auto on_kernel = [&](Kernel& kernel) {
    SampleWriter writer(state.model, options, order.bounds);
    read_jobs(kernel, order, writer, on_token);
  };
  if (state.use_small_kernel(order, options, on_kernel)) return;
  ScheduledSamples samples(state, order, options);
  while (samples.next() && on_token(samples.writer())) continue;
}

/// Hands the writer's last token to a streaming callback, and returns what that does. If it says no, the
/// sample ends there.
template <class OnToken>
bool send_token(SampleWriter& writer, const OnToken& on_token) {
  if (on_token(writer.take_token())) return true;
  if (!writer.complete()) writer.cancel();
  return false;
}

}  // namespace microgpt::detail
