// What lets Python's threads and signals meet the library.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <atomic>
#include <memory>
#include <utility>

#include "relay.hpp"

namespace python {

/// Lets other threads run while it lives.
class GilRelease {
 public:
  GilRelease() = default;
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;

  /// As Python shuts down, it ends a daemon thread that asks for the GIL by unwinding its stack, which would
  /// abort the program here. So that thread waits for the exit, as it does by itself from Python 3.14 on.
  ~GilRelease() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

using Released = nb::call_guard<GilRelease>;

/// Returns what `work()` does, and lets other threads run meanwhile.
template <class Work>
auto without_gil(Work work) {
  const GilRelease released;
  return work();
}

/// For `Engine::poll_with`. It throws KeyboardInterrupt, or whatever else a signal's handler raises.
class Interrupter {
 public:
  void operator()() const {
    if (Relay::may_give_up_here()) throw Relay::Closed();
    if (PyThread_get_thread_ident() != main_thread_) return;  // no other runs handlers
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }

 private:
  unsigned long main_thread_ =
      nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
};

/// A Session or a Chat, which is for one thread at a time. In Python a second is an error, and not a race.
template <class T>
class Exclusive {
 public:
  explicit Exclusive(T value) : shared_(std::make_shared<Shared>(std::move(value))) {}

  /// It is the caller's until the last copy of the result is gone.
  std::shared_ptr<T> borrow() const {
    if (shared_->is_busy.exchange(true))
      throw microgpt::ArgumentError(
          "this Session or Chat is busy with a stream or another thread's call; finish or close that first");
    return {&shared_->value, [shared = shared_](T* /*value*/) { shared->is_busy = false; }};
  }

 private:
  struct Shared {
    explicit Shared(T given) : value(std::move(given)) {}

    T value;
    std::atomic<bool> is_busy = false;
  };

  std::shared_ptr<Shared> shared_;
};

}  // namespace python
