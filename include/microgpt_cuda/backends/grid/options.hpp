#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace microgpt {

struct GridOptions {
  int blocks = 0;  ///< 0 is one for each multiprocessor
  /// About how long one block waits for another before the call throws a DeviceError. Raise it under a
  /// sanitizer or a debugger.
  double timeout_seconds = 2;
  /// Plans as for a smaller or older GPU, such as 86 for sm_86: with no more shared memory than that has, and
  /// with its instructions for copying. 0 is the GPU's own.
  int architecture = 0;
};

/// Where the first block's time went. The stages are the kernel's, and change with it. Where the block has
/// no part in a product, that product's time counts with the next wait.
struct StageTimes {
  struct Stage {
    const char* name;
    long long cycles;  ///< over all the layers and steps, with any wait for other blocks' results
  };

  std::vector<Stage> stages;
  std::uint64_t steps = 0;
};

namespace detail::grid {

/// For tests: one block's weights are held back for so many clock cycles, twice in each layer. It is a value
/// and no template argument, so that the tests of late blocks run the very code that users do.
struct Delay {
  int block = -1;
  long long cycles = 0;
};

struct Setup {
  GridOptions options = {};
  StageTimes* times = nullptr;  ///< gets what the timers count, if they are compiled in
  Delay delay = {};
  std::size_t shared_memory = SIZE_MAX;  ///< for tests: the most that a block takes
};

}  // namespace detail::grid
}  // namespace microgpt
