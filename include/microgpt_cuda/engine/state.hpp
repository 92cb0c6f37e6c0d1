// What an Engine shares with its Sessions and Submissions.
#pragma once

#include <algorithm>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "microgpt_cuda/drivers/driver.hpp"
#include "microgpt_cuda/engine/options.hpp"
#include "microgpt_cuda/runtime/runtime.hpp"

namespace microgpt::detail {

/// Any number of threads may use it.
class EngineState {
 public:
  EngineState(Model given, const DriverFactory& make_driver, const Placement& placement,
              const Capacity& its_capacity)
      : model(std::move(given)), capacity(its_capacity) {
    validate(model);
    validate_setup(placement, capacity);
    if (make_driver) driver_ = make_driver(model, placement);
    if (!driver_) throw ArgumentError("the driver is null; give one such as best_driver or cpu_driver");
    if (const Driver::Choice* choice = driver_->choose({}, 1)) {
      note(choice->kernel->info);
    } else {
      if (!driver_->backend) driver_->backend = driver_->make_backend();
      note_backend(driver_->backend->info());
    }
  }

  const Model model;
  const Capacity capacity;
  std::function<void()> poll;  ///< that of `Engine::poll_with`

  const Driver& driver() const { return *driver_; }

  /// For microGPT it is made when it is first wanted.
  Runtime& runtime() {
    const std::lock_guard lock(mutex_);
    if (!runtime_) {
      if (!driver_->backend) driver_->backend = driver_->make_backend();
      runtime_ = std::make_unique<Runtime>(std::move(driver_->backend), capacity);
    }
    return *runtime_;
  }

  /// If one of microGPT's own kernels takes this call, calls `use(kernel)` and returns true. Such calls from
  /// several threads take turns.
  template <class Use>
  bool use_small_kernel(const Order& order, const Options& options, Use use) {
    Driver::Choice* choice = driver_->choose(options, order.parallelism());
    if (choice == nullptr) return false;
    const std::lock_guard lock(kernels_mutex_);
    if (!choice->kernel) choice->kernel = choice->make();
    note(choice->kernel->info);
    use(*choice->kernel);
    return true;
  }

  const DriverInfo& info() const {
    const std::lock_guard lock(mutex_);
    see_thread();
    return *info_;
  }

  /// Records what runs a call on the backend. `lacking` is what kept it from the small kernels, or null.
  void note_backend(DriverInfo info, const char* lacking = nullptr) {
    if (lacking != nullptr && !driver_->choices.empty())
      info.reason = message("the small kernels have no ", lacking);
    if (info.reason.empty()) info.reason = driver_->reason;
    note(info);
  }

 private:
  friend class Call;

  /// With one thread, a reference from `info()` follows the calls. With more, what it refers to never
  /// changes.
  void note(const DriverInfo& info) {
    const std::lock_guard lock(mutex_);
    see_thread();
    if (!shared_) *info_ = info;
    info_ =
        std::find_if(infos_.begin(), infos_.end(), [&](const DriverInfo& old) { return same(old, info); });
    if (info_ == infos_.end()) info_ = infos_.insert(info_, info);
  }

  void see_thread() const { shared_ = shared_ || std::this_thread::get_id() != maker_; }

  std::unique_ptr<Driver> driver_;
  std::mutex kernels_mutex_;
  mutable std::mutex mutex_;  // for all below
  std::unique_ptr<Runtime> runtime_;
  std::list<DriverInfo> infos_{1};
  std::list<DriverInfo>::iterator info_ = infos_.begin();
  const std::thread::id maker_ = std::this_thread::get_id();
  mutable bool shared_ = false;
  std::vector<std::thread::id> callers_;  // the threads that are inside a call
};

/// `state`, which is null only in what has been moved from.
inline EngineState& require_state(const std::shared_ptr<EngineState>& state) {
  if (!state)
    throw ArgumentError("this engine or session has been moved from; use the one that it was moved to");
  return *state;
}

template <class Callback>
void require_callback(const Callback& callback) {
  if (!callback) throw ArgumentError("the callback is null; give a function");
}

/// One thread's call that waits for its results. It keeps the driver and the model alive, whatever a
/// callback does to the Engine.
class Call {
 public:
  explicit Call(std::shared_ptr<EngineState> state) : state_(std::move(state)) {
    const std::lock_guard lock(require_state(state_).mutex_);
    if (own_entry() != state_->callers_.end()) {
      throw ArgumentError(
          "the engine is in the middle of a call, so its callback cannot make another; use a session or "
          "submit");
    }
    state_->callers_.push_back(std::this_thread::get_id());
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    const std::lock_guard lock(state_->mutex_);
    state_->callers_.erase(own_entry());
  }

  EngineState& state() const { return *state_; }

 private:
  std::vector<std::thread::id>::iterator own_entry() const {
    return std::find(state_->callers_.begin(), state_->callers_.end(), std::this_thread::get_id());
  }

  std::shared_ptr<EngineState> state_;
};

}  // namespace microgpt::detail
