// Ctrl-C and SIGTERM. Either ends the program within a second, whatever it is doing, with its output whole.
#pragma once

#include <string>

namespace cli {

/// Call it before any other thread starts. A signal that is ignored stays so.
void watch_signals();

/// Whether one has come. The command then has a moment to end in its own way.
bool interrupted();

/// While one lives, the first Ctrl-C ends nothing, and only sets its `asked_to_stop`. With `by_sigterm`, so
/// does any SIGTERM.
class Interruptible {
 public:
  explicit Interruptible(bool by_sigterm = false);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

  bool asked_to_stop() const;
};

/// What standard error gets if the command does not. Call it once.
void set_last_words(const std::string& words);

/// Ends the program by the signal, if one has come, so that a calling shell stops too.
void end_if_interrupted();

}  // namespace cli
