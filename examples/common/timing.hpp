#pragma once

#include <chrono>
#include <cstdint>

#include "microgpt_cuda/engine.hpp"

namespace programs {

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

struct Timing {
  std::uint64_t tokens = 0;  ///< end tokens included
  double seconds = 0;

  double rate() const { return static_cast<double>(tokens) / seconds; }
};

/// Times one `generate` call from outside: launches, copies and making each sample's text all count.
inline Timing time_generate(microgpt::Engine& engine, const microgpt::Prompt& prompt,
                            const microgpt::Options& options) {
  Timing timing;
  const Stopwatch stopwatch;
  engine.generate(prompt, options, [&](const microgpt::Sample& sample) {
    timing.tokens += sample.drawn();
    return true;
  });
  timing.seconds = stopwatch.seconds();
  return timing;
}

}  // namespace programs
