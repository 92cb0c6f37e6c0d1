// The library hands tokens to a callback, and Python wants to pull them. A thread lies between the two.
#pragma once

#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "results.hpp"

namespace python {

/// Its thread never touches Python. So the engine does not wait for the GIL, and a reader that falls behind
/// takes many tokens at once.
class Relay {
 public:
  using OnToken = std::function<bool(const microgpt::Token&)>;
  using Work = std::function<std::vector<microgpt::Sample>(const OnToken&)>;

  /// Work may throw it to give up.
  struct Closed : std::exception {};

  /// Whether this is the thread of a relay that has been closed.
  static bool is_closed_here() { return running_here != nullptr && running_here->closed_; }

  /// Whether it may also throw `Closed`. A session would then forget the tokens that it has drawn, so once
  /// there are any, it is the next token's callback that ends the work.
  static bool may_give_up_here() { return is_closed_here() && !running_here->has_passed_any_; }

  explicit Relay(Work work) : thread_([this, work = std::move(work)]() mutable { run(work); }) {}
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() { close(); }

  /// It can be read whenever `take` has news, so `poll` and asyncio can wait for it.
  int descriptor() const { return news_.descriptor; }

  /// The tokens that have come, which may be none. After the last it gives nothing, or throws once.
  std::optional<std::vector<HeldToken>> take() {
    const std::lock_guard lock(mutex_);
    if (done_ && tokens_.empty()) {
      if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
      return std::nullopt;
    }
    if (eventfd_t count = 0; !done_) eventfd_read(descriptor(), &count);
    return std::exchange(tokens_, {});
  }

  /// There are none until the work is done.
  std::vector<microgpt::Sample> samples() {
    const std::lock_guard lock(mutex_);
    return samples_;
  }

  /// Cancels the work, and waits for the step that is under way.
  void close() {
    closed_ = true;
    std::call_once(joined_, [&] { thread_.join(); });
  }

 private:
  struct Event {
    Event() {
      if (descriptor < 0) throw std::system_error(errno, std::generic_category(), "cannot open a stream");
    }
    Event(const Event&) = delete;
    Event& operator=(const Event&) = delete;
    ~Event() { ::close(descriptor); }

    const int descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  };

  static inline thread_local const Relay* running_here = nullptr;

  void run(Work& work) {
    running_here = this;
    std::vector<microgpt::Sample> samples;
    std::exception_ptr failure;
    try {
      samples = work([this](const microgpt::Token& token) { return pass_on(token); });
    } catch (...) {
      if (!closed_) failure = std::current_exception();
    }
    work = nullptr;  // lets go of its session before the reader hears of the end
    const std::lock_guard lock(mutex_);
    samples_ = std::move(samples);
    failure_ = failure;
    done_ = true;
    eventfd_write(descriptor(), 1);
  }

  bool pass_on(const microgpt::Token& token) {
    const std::lock_guard lock(mutex_);
    tokens_.push_back({token.sample, token.id, std::string(token.reply), token.last,
                       token.logprobs != nullptr ? std::optional(*token.logprobs) : std::nullopt});
    has_passed_any_ = true;
    if (tokens_.size() == 1) eventfd_write(descriptor(), 1);
    return !closed_;
  }

  Event news_;
  std::atomic<bool> closed_ = false;
  bool has_passed_any_ = false;  // only its thread uses this
  std::mutex mutex_;             // for the next four
  std::vector<HeldToken> tokens_;
  std::vector<microgpt::Sample> samples_;
  std::exception_ptr failure_;
  bool done_ = false;
  std::once_flag joined_;
  std::thread thread_;
};

}  // namespace python
