#include "simt/grid.hpp"

#include <algorithm>
#include <deque>

#include "simt/block.hpp"
#include "simt/shared_memory.hpp"

dim3 blockIdx, gridDim;

namespace simt {
namespace {

// Time all but stands still while there is work, and flies when there is only waiting.
constexpr int cycles_of_busy_round = 1;
constexpr int cycles_of_idle_round = 1000;

long long cycles = 0;
std::deque<Block>& blocks = *new std::deque<Block>;  // kept for the next launch, with their stacks

/// Runs `count` blocks from `first` on, in rounds that give each a turn. Returns false if one gets stuck.
bool run_together(unsigned first, int count, std::size_t shared_bytes, const std::function<void()>& kernel) {
  SharedMemory shared(count, shared_bytes);
  blocks.resize(std::max<std::size_t>(blocks.size(), count));
  for (int i = 0; i < count; ++i) blocks[i].start(kernel);
  for (int unfinished = count, round = 1; unfinished > 0; ++round) {
    const bool backwards = round % 2 == 0;
    bool busy = false;
    for (int i = 0; i < count; ++i) {
      const int index = backwards ? count - 1 - i : i;
      Block& block = blocks[index];
      if (block.finished()) continue;
      blockIdx.x = first + index;
      shared.switch_to(index);
      busy = block.run() || busy;
      if (block.stuck()) return false;
      if (block.finished()) --unfinished;
    }
    cycles += busy ? cycles_of_busy_round : cycles_of_idle_round;
    if (round % 100 == 0) cycles += faults.clock_jump;
  }
  return true;
}

}  // namespace

bool run_grid(const cudaLaunchConfig_t& config, bool cooperative, const std::function<void()>& kernel) {
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  const int together = cooperative ? static_cast<int>(gridDim.x) : 1;
  for (unsigned first = 0; first < gridDim.x; first += together) {
    if (!run_together(first, together, config.dynamicSmemBytes, kernel)) return false;
  }
  return true;
}

}  // namespace simt

long long clock64() {
  simt::Block::running().yield();
  return simt::cycles;
}
