// A template comes with a download, so all that it can use up is bounded.
#pragma once

#include <cstddef>

#include "microgpt_cuda/core/errors.hpp"

namespace microgpt::detail::jinja {

inline constexpr std::size_t max_source_bytes = std::size_t{1} << 20;
inline constexpr std::size_t max_value_bytes = std::size_t{1} << 25;  ///< of any one value, and of the output
inline constexpr int max_nesting = 64;                                ///< of brackets, of blocks and of data
inline constexpr int max_depth = 400;  ///< of operations and macros that are under way at once

/// Work is counted in bytes that are read or made, so this bounds both the time and the memory.
inline constexpr std::size_t max_work = std::size_t{1} << 28;
inline constexpr std::size_t step_work = 32;   ///< what each operation counts as, beside its bytes
inline constexpr std::size_t item_bytes = 64;  ///< what each item of a list or a dict counts as

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw ModelError(message(parts...));
}

/// For what Jinja has and this implementation lacks.
template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(parts..., " is not implemented");
}

inline void require_size(std::size_t bytes) {
  if (bytes > max_value_bytes) fail("a value or the output passes the limit of ", max_value_bytes, " bytes");
}

inline void require_depth(int depth, int limit) {
  if (depth > limit) fail("the nesting passes the limit of ", limit, " levels");
}

/// One more level of a recursion, for as long as it lives.
class Level {
 public:
  Level(int& depth, int limit) : depth_(depth) {
    require_depth(depth + 1, limit);
    ++depth_;
  }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  ~Level() { --depth_; }

 private:
  int& depth_;
};

class Budget {
 public:
  explicit Budget(std::size_t work) : left_(work) {}

  void spend(std::size_t work) {
    if (work > left_) fail("the work passes the limit on a template's steps");
    left_ -= work;
  }

 private:
  std::size_t left_;
};

}  // namespace microgpt::detail::jinja
