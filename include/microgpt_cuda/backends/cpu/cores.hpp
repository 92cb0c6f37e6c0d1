#pragma once

#include <cstdint>

#include "microgpt_cuda/backends/cpu/instruction_sets.hpp"
#include "microgpt_cuda/backends/cpu/pool.hpp"

namespace microgpt::detail::cpu {

/// What an operation runs on: threads, and an instruction set on each.
struct Cores {
  Pool& pool;
  InstructionSet instructions;

  /// Shares out `kernel.run<Set>(item)` for `count` items, each of which costs about `cost` multiplications.
  template <class Kernel>
  void for_each(int count, std::int64_t cost, const Kernel& kernel) const {
    pool.split(count, cost, [&](int first, int end) { run_kernel(instructions, kernel, first, end); });
  }
};

}  // namespace microgpt::detail::cpu
