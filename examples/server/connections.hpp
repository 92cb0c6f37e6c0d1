// A thread for each connection. In a pool of fixed size, long streams would keep other clients waiting.
#pragma once

#include <httplib.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

namespace server {

/// Counts the things of some kind that are alive.
class Tally {
 public:
  /// It counts until its last copy is gone, and may outlive the tally.
  using Mark = std::shared_ptr<const int>;

  Mark add() const { return anchor_; }
  int count() const { return static_cast<int>(anchor_.use_count()) - 1; }

  void await_none() const {
    while (count() > 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    std::atomic_thread_fence(std::memory_order_acquire);
  }

 private:
  Mark anchor_ = std::make_shared<const int>();
};

class Connections : public httplib::TaskQueue {
 public:
  /// Whether this thread's connection is over the limit, and has a thread only to be told so.
  static inline thread_local bool is_surplus = false;

  Connections(const Tally& open, int limit) : open_(open), limit_(limit) {}

  /// httplib closes the connection if this returns false.
  bool enqueue(std::function<void()> talk) override try {
    constexpr int most_surplus = 256;
    const int others = open_.count();
    if (others - limit_ >= most_surplus) return false;
    std::thread([talk = std::move(talk), mark = open_.add(), surplus = others >= limit_] {
      is_surplus = surplus;
      talk();
    }).detach();
    return true;
  } catch (const std::system_error&) {
    return false;  // the system allows no more threads
  }

  void shutdown() override { open_.await_none(); }

 private:
  const Tally& open_;
  int limit_;
};

}  // namespace server
