// What one request may ask for. docs/server.md states these.
#pragma once

#include <cstddef>

namespace server::limits {

inline constexpr std::size_t body_bytes = 4 << 20;
inline constexpr std::size_t json_depth = 64;
inline constexpr int object_keys = 1024;  ///< as parsing an object takes time by the square of its keys
inline constexpr int choices = 128;       ///< `n` times the number of prompts
inline constexpr std::size_t stops = 16;
inline constexpr std::size_t stop_bytes = 1024;
inline constexpr int top_logprobs = 20;
inline constexpr int logprobs = 1 << 20;  ///< in a reply, with the alternatives

}  // namespace server::limits
