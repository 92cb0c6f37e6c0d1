#pragma once

#include <csetjmp>
#include <cstddef>
#include <functional>
#include <memory>

namespace simt {

/// A function that runs on its own stack, and can pause.
class Fiber {
 public:
  /// Makes the next `resume` begin `body`, and forgets any unfinished one.
  void start(const std::function<void()>& body);

  /// Runs the body until it pauses or ends.
  void resume();

  /// Called from the body: goes back to whoever called `resume`.
  void pause();

  bool finished() const { return body_ == nullptr; }

 private:
  static constexpr std::size_t stack_bytes = std::size_t{256} * 1024;
  static void enter();

  std::unique_ptr<char[]> stack_{new char[stack_bytes]};
  const std::function<void()>* body_ = nullptr;
  bool entered_ = false;
  std::jmp_buf inside_{};
  std::jmp_buf outside_{};
  const void* outside_stack_ = nullptr;
  std::size_t outside_bytes_ = 0;
};

}  // namespace simt
