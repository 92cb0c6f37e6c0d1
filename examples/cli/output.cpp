#include "cli/output.hpp"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <mutex>
#include <string>

#include "microgpt_cuda/io/file.hpp"

namespace cli {
namespace {

std::atomic<bool> closing = false;
std::mutex writing;       // held to use anything below
std::size_t waiting = 0;  // bytes in the stream's buffer
bool line_is_open = false;
int patience = 400;  // the milliseconds that are left for a reader to stall in, once the output is closing

void require_written(bool written) {
  if (!written && errno == EPIPE) throw OutputClosed{};
  if (!written) throw microgpt::Error("cannot write the output: " + microgpt::detail::system_reason());
}

/// A pipe that has room takes PIPE_BUF bytes whole. So waiting here, and not in the write, cuts no line of
/// up to that length, and lets a signal end the wait.
void await_reader() {
  constexpr int milliseconds = 50;
  for (pollfd output{STDOUT_FILENO, POLLOUT, 0}; poll(&output, 1, milliseconds) == 0;) {
    if (closing) patience -= milliseconds;
    if (patience <= 0) throw OutputClosed{};
  }
}

void write_waiting() {
  if (waiting == 0) return;
  await_reader();
  waiting = 0;
  require_written(std::fflush(stdout) == 0);
}

void write_whole(std::string_view text) {
  for (std::size_t at = 0; at < text.size(); at += PIPE_BUF) {
    const std::string_view piece = text.substr(at, PIPE_BUF);
    if (waiting + piece.size() > PIPE_BUF) write_waiting();
    require_written(std::fwrite(piece.data(), 1, piece.size(), stdout) == piece.size());
    waiting += piece.size();
    line_is_open = piece.back() != '\n';
  }
}

}  // namespace

bool output_is_terminal() {
  static const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  return is_terminal;
}

void print(std::string_view text) {
  const std::lock_guard lock(writing);
  output_is_terminal() ? write_whole(microgpt::detail::printable(text, "\n\t")) : write_whole(text);
}

void flush() {
  const std::lock_guard lock(writing);
  write_waiting();
}

void close_output() try {
  closing = true;
  writing.lock();
  if (line_is_open) write_whole("\n");
  write_waiting();
} catch (...) {  // NOLINT(bugprone-empty-catch): the program is ending, and has nowhere to write
}

}  // namespace cli
