// ucontext makes each stack. After that, _longjmp switches between them, which needs no system call.
#undef _FORTIFY_SOURCE  // its _longjmp refuses to change stacks

#include "simt/fiber.hpp"

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

// Weak, so that the stand-in also links without ASan.
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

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
  void* saved = nullptr;
  if (_setjmp(outside_) != 0) {
    arrive(saved, nullptr, nullptr);
    return;
  }
  if (entered_) {
    leave_for(&saved, stack_.get(), stack_bytes);
    _longjmp(inside_, 1);
  }
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {};
  context.uc_stack.ss_sp = stack_.get();
  context.uc_stack.ss_size = stack_bytes;
  makecontext(&context, enter, 0);
  entered_ = true;
  entering = this;
  leave_for(&saved, stack_.get(), stack_bytes);
  setcontext(&context);
}

void Fiber::pause() {
  void* saved = nullptr;
  if (_setjmp(inside_) == 0) {
    leave_for(&saved, outside_stack_, outside_bytes_);
    _longjmp(outside_, 1);
  }
  arrive(saved, &outside_stack_, &outside_bytes_);
}

}  // namespace simt
