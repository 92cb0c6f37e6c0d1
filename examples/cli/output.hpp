// Standard output. A failed write, such as to a full disk, is an error, and a signal cuts no line.
#pragma once

#include <string_view>

namespace cli {

/// The reader has gone, as `head` does once it has enough. That ends a command, and is no failure.
struct OutputClosed {};

bool output_is_terminal();

/// A signal cuts `text` only if it is over 4 KiB and the reader has stalled.
/// A terminal gets its control characters spelled out, but for newlines and tabs.
void print(std::string_view text);

void flush();

/// From any thread, before the program ends: ends the line, writes what waits, and holds up every later
/// `print`. It gives up on a reader that takes nothing.
void close_output();

}  // namespace cli
