// ucontext makes each stack. After that, a long jump switches between them, which needs no system call.
#undef _FORTIFY_SOURCE  // its _longjmp refuses to change stacks

#include "simt/fiber.hpp"

#include <sanitizer/asan_interface.h>
#include <ucontext.h>

#include <cstdlib>
#include <utility>

// Weak, so that the stand-in also links without ASan.
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

// ASan intercepts _longjmp, and makes a system call in it. The compiler's own jump is far quicker.
#ifdef __x86_64__
#define SIMT_MARK(place) __builtin_setjmp(reinterpret_cast<void**>(place))
#define SIMT_JUMP(place) __builtin_longjmp(reinterpret_cast<void**>(place), 1)
#else
#define SIMT_MARK(place) _setjmp(place)
#define SIMT_JUMP(place) _longjmp(place, 1)
#endif

namespace simt {
namespace {

Fiber* entering = nullptr;  // makecontext can pass only ints

void leave_for(void** saved, const void* stack, std::size_t bytes) {
  if (&__sanitizer_start_switch_fiber != nullptr) __sanitizer_start_switch_fiber(saved, stack, bytes);
}

void arrive(void* saved, const void** from_stack, std::size_t* from_bytes) {
  if (&__sanitizer_finish_switch_fiber != nullptr)
    __sanitizer_finish_switch_fiber(saved, from_stack, from_bytes);
}

// ASan would clear the stack's poison before a call that does not return, so it is kept out of these two.

[[gnu::noinline, gnu::no_sanitize_address]] void jump(std::jmp_buf to) { SIMT_JUMP(to); }

/// Goes on at `to`, or where that is null at `first`. Returns when something jumps to `from`.
[[gnu::noinline, gnu::no_sanitize_address]] void switch_stacks(std::jmp_buf from, std::jmp_buf to,
                                                               const ucontext_t* first = nullptr) {
  if (SIMT_MARK(from) != 0) return;
  if (to != nullptr) jump(to);
  setcontext(first);
  std::abort();  // it failed. This also rules out a tail call, which would give up the frame that was marked
}

}  // namespace

void Fiber::start(const std::function<void()>& body) {
  entered_ = entered_ && finished();
  body_ = &body;
}

void Fiber::enter() {
  Fiber& self = *entering;
  arrive(nullptr, &self.outside_stack_, &self.outside_bytes_);
  while (true) {
    (*self.body_)();
    self.body_ = nullptr;
    self.pause();
  }
}

void Fiber::resume() {
  static ucontext_t context;
  if (!entered_) {
    ASAN_UNPOISON_MEMORY_REGION(stack_.get(), stack_bytes);  // an unfinished body leaves its frames' poison
    getcontext(&context);
    context.uc_stack = {};
    context.uc_stack.ss_sp = stack_.get();
    context.uc_stack.ss_size = stack_bytes;
    makecontext(&context, enter, 0);
    entering = this;
  }
  void* saved = nullptr;
  leave_for(&saved, stack_.get(), stack_bytes);
  switch_stacks(outside_, std::exchange(entered_, true) ? inside_ : nullptr, &context);
  arrive(saved, nullptr, nullptr);
}

void Fiber::pause() {
  void* saved = nullptr;
  leave_for(&saved, outside_stack_, outside_bytes_);
  switch_stacks(inside_, outside_);
  arrive(saved, &outside_stack_, &outside_bytes_);
}

}  // namespace simt
