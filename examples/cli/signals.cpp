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
std::atomic<bool> absorbs_one = false;  // Ctrl-C
std::atomic<bool> absorbs_sigterm = false;
std::atomic<const std::string*> last_words = nullptr;  // never freed, since the watcher may outlive `main`

sigset_t signals;  // that are watched

/// From here on, they end the program at once.
void stop_watching() { pthread_sigmask(SIG_UNBLOCK, &signals, nullptr); }

bool absorb(int signal) {
  if (signal == SIGINT) return absorbs_one.exchange(false);
  if (absorbs_sigterm) absorbs_one = false;
  return absorbs_sigterm;
}

void watch() {
  int signal = 0;
  do {
    sigwait(&signals, &signal);
  } while (absorb(signal));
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
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM}) {
    struct sigaction inherited{};
    sigaction(signal, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  try {
    std::thread(watch).detach();
  } catch (const std::system_error&) {
    stop_watching();  // the system allows no more threads
  }
}

bool interrupted() { return caught != 0; }

Interruptible::Interruptible(bool by_sigterm) {
  absorbs_one = true;
  absorbs_sigterm = by_sigterm;
}

Interruptible::~Interruptible() { absorbs_one = absorbs_sigterm = false; }

bool Interruptible::asked_to_stop() const { return !absorbs_one || interrupted(); }

void set_last_words(const std::string& words) { last_words = new std::string(words); }

void end_if_interrupted() {
  if (!interrupted()) return;
  stop_watching();
  std::raise(caught);
}

}  // namespace cli
