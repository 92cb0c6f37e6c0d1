// What an Engine and its Sessions share, and the right to use it.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "microgpt_cuda/drivers/driver.hpp"

namespace microgpt::detail {

struct EngineState {
  explicit EngineState(Model given) : model(std::move(given)) {}

  const Model model;
  std::unique_ptr<Driver> driver;
  std::atomic<bool> busy = false;
};

/// `state`, which is null only in what has been moved from.
inline EngineState& require_state(const std::shared_ptr<EngineState>& state) {
  if (!state)
    throw ArgumentError("this engine or session has been moved from; use the one that it was moved to");
  return *state;
}

/// One call's sole use of the driver. It keeps the driver and the model alive, whatever a callback does to
/// the Engine.
class Call {
 public:
  explicit Call(std::shared_ptr<EngineState> state) : state_(std::move(state)) {
    if (!require_state(state_).busy.exchange(true)) return;
    throw ArgumentError(
        "the engine is in the middle of a call, so neither a callback nor another thread can use it or its "
        "sessions; wait for that call to return, or use a second engine");
  }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { state_->busy = false; }

  Driver& driver() const { return *state_->driver; }

 private:
  std::shared_ptr<EngineState> state_;
};

}  // namespace microgpt::detail
