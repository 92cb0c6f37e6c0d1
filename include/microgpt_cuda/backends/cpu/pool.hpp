#pragma once

#ifdef __linux__
#include <sched.h>
#endif

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace microgpt::detail::cpu {

/// How many cores this process may use, which `taskset` or a batch system can make fewer than there are.
inline int usable_cores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

/// Threads that share out loops. They start at the first loop that is long enough, so a tiny model has none.
/// One thread may call it at a time.
class Pool {
 public:
  /// `threads` counts the caller's.
  explicit Pool(int threads) : threads_(threads) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    work_came_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  /// Calls `body(first, end)` for ranges that cover 0 to `count`, and throws whatever one of them throws.
  /// An item costs about `cost` multiplications.
  template <class Body>
  void split(int count, std::int64_t cost, Body body) {
    const std::int64_t worthwhile = std::min<std::int64_t>(count * cost / least_cost_of_range, count);
    if (worthwhile < 2 || threads_ == 1) return body(0, count);
    const std::int64_t ranges = std::min<std::int64_t>(worthwhile, threads_ * ranges_per_thread);
    run(static_cast<int>(ranges), [&](std::int64_t range) {
      body(static_cast<int>(count * range / ranges), static_cast<int>(count * (range + 1) / ranges));
    });
  }

 private:
  /// Some microseconds' worth: less is sooner done than handed over.
  static constexpr int least_cost_of_range = 1 << 15;
  /// Several, so that the others make up for a thread that is late or shares its core.
  static constexpr int ranges_per_thread = 4;
  /// A step's loops follow one another sooner than a thread wakes, so it looks this often before it sleeps.
  static constexpr int looks_before_sleep = 200;

  using Lock = std::unique_lock<std::mutex>;

  void run(int tasks, std::function<void(int)> task) {
    if (workers_.empty()) start_workers();
    Lock lock(mutex_);
    task_ = std::move(task);
    untaken_ = unfinished_ = tasks;
    work_came_.notify_all();
    take_tasks(lock);
    wait(lock, work_ended_, [&] { return unfinished_ == 0; });
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  void start_workers() {
    try {
      for (int i = 1; i < threads_; ++i) workers_.emplace_back([this] { work(); });
    } catch (const std::system_error&) {
      threads_ = static_cast<int>(workers_.size()) + 1;  // all that the system allows
    }
  }

  void work() {
    Lock lock(mutex_);
    while (!closing_) {
      take_tasks(lock);
      wait(lock, work_came_, [&] { return untaken_ > 0 || closing_; });
    }
  }

  void take_tasks(Lock& lock) {
    while (untaken_ > 0) {
      const int index = --untaken_;
      lock.unlock();
      try {
        task_(index);
        lock.lock();
      } catch (...) {
        lock.lock();
        failure_ = std::current_exception();
      }
      if (--unfinished_ == 0) work_ended_.notify_one();
    }
  }

  template <class Ready>
  static void wait(Lock& lock, std::condition_variable& signal, Ready ready) {
    lock.unlock();
    for (int look = 0; look < looks_before_sleep && !ready(); ++look) std::this_thread::yield();
    lock.lock();
    signal.wait(lock, ready);
  }

  int threads_;
  std::vector<std::thread> workers_;
  std::condition_variable work_came_;
  std::condition_variable work_ended_;
  std::mutex mutex_;  // held to change anything below
  std::function<void(int)> task_;
  std::atomic<int> untaken_ = 0;
  std::atomic<int> unfinished_ = 0;
  std::atomic<bool> closing_ = false;
  std::exception_ptr failure_;
};

}  // namespace microgpt::detail::cpu
