#pragma once

#include <array>
#include <cstdint>

namespace microgpt {

/// Where the first block's time went, in clock cycles. A stage that needs other blocks' results includes the
/// wait.
struct StageTimes {
  enum Stage {
    embed,
    attention_norm,
    qkv,
    attention,
    await_attended,
    attention_output,
    mlp_norm,
    mlp_up,
    await_hidden,
    mlp_down,
    final_norm,
    head,
    sample,
    count
  };

  static constexpr const char* names[count] = {"embed",
                                               "wait, add, norm",
                                               "qkv",
                                               "wait, attention",
                                               "wait for attention",
                                               "attention output",
                                               "wait, add, norm",
                                               "MLP up",
                                               "wait for hidden",
                                               "MLP down",
                                               "wait, add, final norm",
                                               "head",
                                               "wait, sample"};

  std::array<long long, count> cycles = {};
  std::uint64_t steps = 0;
};

struct GridOptions {
  /// For tests: one block spins for so many clock cycles, twice in each layer.
  struct Delay {
    int block = -1;
    long long cycles = 0;
  };

  int blocks = 0;  ///< 0 is one for each multiprocessor
  /// About how long one block waits for another before the call throws a DeviceError. Raise it under a
  /// sanitizer or a debugger.
  double timeout_seconds = 2;
  Delay delay = {};
};

}  // namespace microgpt
