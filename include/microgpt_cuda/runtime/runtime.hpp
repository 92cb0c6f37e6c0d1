// Lets any number of threads share a scheduler. A thread that waits for its own call makes the steps, for
// all requests, unless another is making one. So a lone caller never waits for a thread to wake, and one that
// is busy in a callback holds nobody up. Submitted requests have a thread of their own, from the first on.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "microgpt_cuda/runtime/scheduler.hpp"

namespace microgpt::detail {

using Deadline = std::chrono::steady_clock::time_point;

class Runtime {
 public:
  Runtime(std::unique_ptr<Backend> backend, const Capacity& capacity)
      : backend_(std::move(backend)), scheduler_(*backend_, capacity) {}
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  /// Every sequence must be retired.
  ~Runtime() {
    if (!worker_.joinable()) return;
    {
      const Lock held = lock();
      closing_ = true;
    }
    work_came_.notify_one();
    worker_.join();
  }

  const Backend& backend() const { return *backend_; }

  /// Every call below needs it, and so does reading or changing a sequence that is not finished.
  Lock lock() { return Lock(mutex_); }

  Scheduler& scheduler() { return scheduler_; }

  /// How many submitted sequences have yet to finish.
  std::ptrdiff_t queued() const {
    return std::count_if(scheduler_.sequences().begin(), scheduler_.sequences().end(),
                         [](const Sequence* sequence) {
                           return sequence->group.submitted && !sequence->finished && !sequence->cancelled;
                         });
  }

  /// Before the first submitted sequence is added.
  void start_worker() {
    if (!worker_.joinable()) worker_ = std::thread([this] { work(); });
  }

  /// After sequences were added or changed.
  void wake() {
    scheduler_.replan();
    stalled_ = false;
    notify();
  }

  /// Throws an ArgumentError inside a mask function, where waiting for a step would never end.
  void require_no_step_here() const {
    if (stepping_ != std::this_thread::get_id()) return;
    throw ArgumentError("a mask function cannot use its engine, whose step is waiting for the mask");
  }

  /// Returns once `ready()`, and meanwhile makes steps. False if `deadline` comes first.
  template <class Ready>
  bool step_until(Lock& lock, Deadline deadline, Ready ready) {
    while (!ready()) {
      if (has_passed(deadline)) return false;
      if (can_step()) {
        step(lock);
      } else {
        sleep(stepped_, lock, deadline);
      }
    }
    return true;
  }

  /// The same for submitted sequences, with no steps. The thread that makes a step calls `ready`, so that
  /// a reader is woken only when it has something to read.
  bool wait_until(Lock& lock, Deadline deadline, const std::function<bool()>& ready) {
    if (ready()) return true;
    if (has_passed(deadline)) return false;
    Reader reader{ready};
    const auto place = readers_.insert(readers_.end(), &reader);
    while (!ready() && !has_passed(deadline)) sleep(reader.woken, lock, deadline);
    readers_.erase(place);
    return ready();
  }

 private:
  struct Reader {
    const std::function<bool()>& ready;
    std::condition_variable woken = {};
  };

  static bool has_passed(Deadline deadline) {
    return deadline != Deadline::max() && std::chrono::steady_clock::now() >= deadline;
  }

  /// A libstdc++ for a glibc before 2.30, such as conda's, overflows on `Deadline::max()`. It then returns at
  /// once, and never lets go of the lock.
  static void sleep(std::condition_variable& signal, Lock& lock, Deadline deadline) {
    if (deadline == Deadline::max()) return signal.wait(lock);
    signal.wait_until(lock, deadline);
  }

  bool can_step() const { return stepping_ == std::thread::id() && !stalled_; }

  bool has_submitted() const {
    return std::any_of(scheduler_.sequences().begin(), scheduler_.sequences().end(),
                       [](const Sequence* sequence) { return sequence->group.submitted; });
  }

  void step(Lock& lock) {
    struct Turn {
      Runtime& runtime;
      ~Turn() {
        runtime.stepping_ = {};
        runtime.notify();
      }
    } const turn{*this};
    stepping_ = std::this_thread::get_id();
    stalled_ = !scheduler_.advance(lock);
  }

  void notify() {
    stepped_.notify_all();
    for (Reader* reader : readers_) {
      if (reader->ready()) reader->woken.notify_one();
    }
    if (worker_.joinable() && has_submitted()) work_came_.notify_one();
  }

  void work() {
    Lock held = lock();
    while (!closing_) {
      if (can_step() && has_submitted()) {
        step(held);
      } else {
        work_came_.wait(held);
      }
    }
  }

  std::unique_ptr<Backend> backend_;
  std::mutex mutex_;
  Scheduler scheduler_;
  std::condition_variable stepped_;
  std::condition_variable work_came_;
  std::list<Reader*> readers_;
  std::thread::id stepping_;  // the thread that is making a step, if any
  bool stalled_ = false;      // no sequence can go on until a caller changes something
  bool closing_ = false;
  std::thread worker_;
};

}  // namespace microgpt::detail
