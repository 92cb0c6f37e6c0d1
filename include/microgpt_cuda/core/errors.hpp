#pragma once

#include <cstddef>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>

#include "microgpt_cuda/core/macros.hpp"

namespace microgpt {

/// Base of everything the library throws. `what()` is one line that names the cause.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// An option, prompt or other argument is out of range.
struct ArgumentError : Error {
  using Error::Error;
};

/// A model or its file is missing, damaged or inconsistent.
struct ModelError : Error {
  using Error::Error;
};

namespace detail {

/// Marks an UnsupportedError that an automatic choice of the driver would not avoid.
struct NoDriverAdvice {};

}  // namespace detail

/// A driver or kernel cannot run this model, or the build lacks a component.
struct UnsupportedError : Error {
  explicit UnsupportedError(const std::string& cause)
      : Error(cause + std::string(remedy)), cause_size_(cause.size()) {}
  UnsupportedError(const std::string& cause, detail::NoDriverAdvice /*tag*/)
      : Error(cause), cause_size_(cause.size()) {}

  /// `what()` without the remedy of letting the driver be chosen.
  std::string cause() const { return {what(), cause_size_}; }

 private:
  static constexpr std::string_view remedy = "; let the driver and kernel be chosen automatically";

  std::size_t cause_size_;
};

/// There is no usable GPU, or a CUDA call failed.
struct DeviceError : Error {
  using Error::Error;
};

/// An engine has as many submitted requests as its `Capacity` allows. Try again later.
struct QueueFull : Error {
  using Error::Error;
};

/// The model's logits allow no token to be drawn.
struct NumericError : Error {
  using Error::Error;
};

namespace detail {

/// Joins the parts of a message.
template <class... Parts>
MICROGPT_COLD std::string message(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

/// Throws an ArgumentError unless a setting's `value` is in its `range`.
template <class Value>
void require_setting(bool holds, const char* name, Value value, const char* range) {
  if (!holds) throw ArgumentError(message(name, " is ", value, ", but must be ", range));
}

/// `text` with its control characters spelled out, so that it stays on one line and cannot command a
/// terminal. Those that are `kept` stay. Those that JSON leaves bare get JSON's spelling.
inline std::string printable(std::string_view text, std::string_view kept = "") {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    // U+0080 to U+009F, which a terminal may take for ESC and a letter.
    const bool is_c1 = text[at] == '\xC2' && at + 1 < text.size() && (text[at + 1] & 0xE0) == 0x80;
    const auto byte = static_cast<unsigned char>(text[is_c1 ? ++at : at]);
    if (is_c1 || byte == 0x7f || (byte < 0x20 && kept.find(text[at]) == std::string_view::npos)) {
      result.append(byte < 0x20 ? "\\x" : "\\u00").append({digits[byte / 16], digits[byte % 16]});
    } else {
      result += text[at];
    }
  }
  return result;
}

/// A user's text as it stands in a message.
inline std::string quote(std::string_view text) { return "'" + printable(text) + "'"; }

}  // namespace detail
}  // namespace microgpt
