#include "cli/signals.hpp"

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <thread>

#include "cli/output.hpp"

namespace cli {
namespace {

constexpr std::chrono::milliseconds grace{300};

std::atomic<int> caught = 0;
std::atomic<const std::string*> last_words = nullptr;  // never freed, since the watcher may outlive `main`

sigset_t watched_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

/// From here on, either signal ends the program at once.
void stop_watching() {
  const sigset_t signals = watched_signals();
  std::signal(SIGINT, SIG_DFL);
  std::signal(SIGTERM, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

void watch() {
  const sigset_t signals = watched_signals();
  int signal = 0;
  sigwait(&signals, &signal);
  caught = signal;
  std::this_thread::sleep_for(grace);
  // `timeout` sends its signal twice, which is not a user's second Ctrl-C.
  for (const timespec no_wait{}; sigtimedwait(&signals, nullptr, &no_wait) > 0;) continue;
  stop_watching();
  close_output();
  if (const std::string* words = last_words) std::fputs(words->c_str(), stderr);
  std::raise(signal);
}

}  // namespace

void watch_signals() {
  const sigset_t signals = watched_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  try {
    std::thread(watch).detach();
  } catch (const std::system_error&) {
    stop_watching();  // the system allows no more threads
  }
}

bool interrupted() { return caught != 0; }

void set_last_words(const std::string& words) { last_words = new std::string(words); }

void end_if_interrupted() {
  if (!interrupted()) return;
  stop_watching();
  std::raise(caught);
}

}  // namespace cli
