// Standard output, where a failed write, such as to a full disk, is an error.
#pragma once

#include <cerrno>
#include <cstdio>
#include <string_view>

#include "microgpt_cuda/io/file.hpp"

namespace cli {

/// The reader has gone, as `head` does once it has enough. That ends a command, and is no failure.
struct OutputClosed {};

inline void require_written(bool written) {
  if (!written && errno == EPIPE) throw OutputClosed{};
  if (!written) throw microgpt::Error("cannot write the output: " + microgpt::detail::system_reason());
}

inline void print(std::string_view text) {
  require_written(std::fwrite(text.data(), 1, text.size(), stdout) == text.size());
}

inline void flush() { require_written(std::fflush(stdout) == 0); }

}  // namespace cli
