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

void require_written(bool written) {
  if (!written && errno == EPIPE) throw OutputClosed{};
  if (!written) throw microgpt::Error("cannot write the output: " + microgpt::detail::system_reason());
}

/// A pipe that has room takes PIPE_BUF bytes whole. So waiting here, and not in the write, cuts no line.
void await_reader() {
  constexpr int milliseconds = 150;
  for (pollfd output{STDOUT_FILENO, POLLOUT, 0}; poll(&output, 1, milliseconds) == 0;) {
    if (closing) throw OutputClosed{};
  }
}

void write_waiting() {
  if (waiting == 0) return;
  await_reader();
  waiting = 0;
  require_written(std::fflush(stdout) == 0);
}

void write_whole(std::string_view text) {
  if (text.empty()) return;
  const bool is_long = text.size() > PIPE_BUF;
  if (waiting + text.size() > PIPE_BUF) write_waiting();
  if (is_long) await_reader();
  require_written(std::fwrite(text.data(), 1, text.size(), stdout) == text.size());
  if (is_long) require_written(std::fflush(stdout) == 0);
  waiting = is_long ? 0 : waiting + text.size();
  line_is_open = text.back() != '\n';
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
