#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "microgpt_cuda/engine/state.hpp"

namespace microgpt::detail {

/// The sequences of one call, which it reads in order. It gives the scheduler a window of them at a time, so
/// memory stays bounded for any count. One thread reads it, and any may cancel it.
class Batch {
 public:
  /// Makes the sequence that follows `done` others.
  using Make = std::function<std::unique_ptr<Sequence>(Group& group, std::uint64_t done)>;

  /// None needs more than `positions` in the KV cache. For a submitted group it throws QueueFull unless all
  /// have room at once.
  Batch(EngineState& state, Group group, std::uint64_t count, int positions, Make make)
      : state_(state),
        runtime_(state.runtime()),
        group_(std::move(group)),
        count_(count),
        make_(std::move(make)) {
    const Capacity& capacity = state.capacity;
    if (capacity.cache_tokens > 0 && positions > capacity.cache_tokens) {
      throw ArgumentError(message("a sample can need ", positions,
                                  " tokens in the KV cache, and Capacity::cache_tokens is ",
                                  capacity.cache_tokens, "; ask for fewer tokens, or raise it"));
    }
    if (group_.submitted && count > queue_length()) {
      throw ArgumentError(message("the request has ", count, " samples, and the engine's Capacity takes ",
                                  queue_length(), " at once; use generate, or split the request"));
    }
    int& streams = group_.options.streams;
    if (streams == 0) streams = runtime_.backend().traits.streams;
    window_ = group_.submitted ? count : std::max(32, 4 * std::min(streams, capacity.running));
    top_up();
  }
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;

  /// Cancels what is left, and waits until the scheduler has let go of it.
  ~Batch() {
    cancel();
    Lock lock = runtime_.lock();
    for (const auto& sequence : sequences_) wait(lock, Deadline::max(), [&] { return sequence->retired; });
  }

  const Options& options() const { return group_.options; }

  bool empty() const { return read_ == sequences_.size(); }

  /// The first that has not been read to its end. Until it is finished, only the functions given to `until`
  /// and `change` may look at what the scheduler writes.
  Sequence& front() const { return *sequences_[read_]; }

  /// Waits until `ready(front())`, or that is finished, and then calls `take(front())`. False if `deadline`
  /// comes first. Throws the front's failure once that is all that is left of it. Any thread may call
  /// `ready`.
  template <class Ready, class Take>
  bool until(Ready ready, Deadline deadline, Take take) {
    const Sequence& sequence = front();
    Lock lock = runtime_.lock();
    runtime_.require_no_step_here();
    if (!wait_and_poll(lock, deadline, [&] { return sequence.finished || ready(sequence); })) return false;
    const bool is_ready = ready(sequence);
    take(sequence);
    const DriverInfo* news = noted_decoding_ || sequence.ran_on == noted_ ? nullptr : sequence.ran_on;
    noted_decoding_ = noted_decoding_ || sequence.has_decoded;
    lock.unlock();
    if (news != nullptr) state_.note_backend(*(noted_ = news), beyond_small_kernels(group_.options));
    if (!is_ready && sequence.failure) std::rethrow_exception(sequence.failure);
    return true;
  }

  template <class Ready>
  bool until(Ready ready, Deadline deadline = Deadline::max()) {
    return until(ready, deadline, [](const Sequence& /*sequence*/) {});
  }

  /// For a submitted batch. False if `deadline` comes first.
  bool until_all_finish(Deadline deadline) {
    Lock lock = runtime_.lock();
    runtime_.require_no_step_here();
    return wait(lock, deadline, [&] {
      return std::all_of(sequences_.begin(), sequences_.end(),
                         [](const auto& each) { return each->finished; });
    });
  }

  /// Waits until the front is finished.
  Sequence& finished_front() {
    until([](const Sequence& /*sequence*/) { return false; });
    return front();
  }

  template <class Change>
  void change(Change apply) {
    const Lock lock = runtime_.lock();
    apply(front());
    runtime_.wake();
  }

  /// Moves on from the front, which is finished.
  void pop() {
    ++read_;
    top_up();
  }

  void cancel() {
    const Lock lock = runtime_.lock();
    bool any = false;
    for (const auto& sequence : sequences_) {
      if (!sequence->finished) any = sequence->cancelled = true;
    }
    if (any) runtime_.wake();
  }

 private:
  static constexpr std::chrono::milliseconds poll_interval{50};

  std::uint64_t queue_length() const {
    return static_cast<std::uint64_t>(state_.capacity.running) + state_.capacity.waiting;
  }

  template <class Ready>
  bool wait(Lock& lock, Deadline deadline, Ready ready) {
    return group_.submitted ? runtime_.wait_until(lock, deadline, ready)
                            : runtime_.step_until(lock, deadline, ready);
  }

  /// The same, for a caller that may want to give up. A submitted batch's has deadlines for that.
  template <class Ready>
  bool wait_and_poll(Lock& lock, Deadline deadline, Ready ready) {
    if (group_.submitted || !state_.poll) return wait(lock, deadline, ready);
    while (!wait(lock, next_poll_, ready)) {
      lock.unlock();
      state_.poll();
      next_poll_ = std::chrono::steady_clock::now() + poll_interval;
      lock.lock();
    }
    return true;
  }

  /// Half a window at a time, since each arrival ends a run, and samples share a prompt's pass only with
  /// those that are there by then.
  void top_up() {
    const std::size_t unread = sequences_.size() - read_;
    if (made_ == count_ || unread > window_ / 2) return;
    std::vector<std::unique_ptr<Sequence>> arrivals(
        std::min<std::uint64_t>(window_ - unread, count_ - made_));
    for (auto& sequence : arrivals) sequence = make_(group_, made_++);

    const Lock lock = runtime_.lock();
    runtime_.require_no_step_here();
    if (group_.submitted) queue(arrivals.size());
    for (; read_ > 0 && sequences_.front()->retired; --read_) sequences_.pop_front();
    for (auto& sequence : arrivals) runtime_.scheduler().add(*sequences_.emplace_back(std::move(sequence)));
    runtime_.wake();
  }

  void queue(std::size_t count) {
    if (runtime_.queued() + count > queue_length()) {
      throw QueueFull(message("the engine has ", runtime_.queued(),
                              " samples in hand, and its Capacity takes ", queue_length(),
                              "; try again later"));
    }
    runtime_.start_worker();
  }

  EngineState& state_;
  Runtime& runtime_;
  Group group_;
  std::uint64_t count_;
  Make make_;
  std::size_t window_ = 0;
  std::uint64_t made_ = 0;
  std::deque<std::unique_ptr<Sequence>> sequences_;
  std::size_t read_ = 0;  // how many of those are done with
  const DriverInfo* noted_ = nullptr;
  bool noted_decoding_ = false;
  Deadline next_poll_ = std::chrono::steady_clock::now() + poll_interval;
};

}  // namespace microgpt::detail
