#include "microgpt_cuda/backends/grid/cut.hpp"

#include <random>

#include "support/catch.hpp"

using namespace microgpt;
using detail::grid::Cut;

TEST_CASE("however a matrix is cut, a chunk fits its slot and the warps' registers") {
  std::mt19937 generator(7);
  const auto up_to = [&](int bits) { return 1 + static_cast<int>(generator() % (2U << generator() % bits)); };
  for (int trial = 0; trial < 20'000; ++trial) {
    const int outputs = up_to(18), inputs = 8 * up_to(17), blocks = up_to(8), slot = 4096 + 128 * up_to(9);
    const int bytes = 2 * static_cast<int>(generator() % 3);
    const int turn = bytes == 0 ? 128 : 512 / bytes, most_turns = bytes == 0 ? 8192 : 4;
    const bool gated = generator() % 2 == 0;
    const Cut cut(outputs, inputs, gated, bytes, turn, most_turns, blocks, slot);
    const bool sound =
        cut.bands * (cut.band_weight_bytes + cut.band_group_bytes) <= slot &&
        cut.tasks << cut.log2_sharers <= detail::grid::block_warps &&
        cut.chunk_inputs <= (turn * most_turns) << cut.log2_sharers &&
        cut.chunk_outputs <= detail::grid::most_chunk_outputs &&
        (cut.chunk_inputs == inputs || (cut.bands == cut.halves && cut.chunk_inputs % turn == 0)) &&
        cut.busy_blocks <= blocks && cut.end_output(cut.busy_blocks - 1) == outputs;
    if (!sound)
      FAIL(outputs << " x " << inputs << " of " << bytes << " bytes, " << blocks << " blocks, slot " << slot);
  }
  // GPT-2's MLP on an H100: 24 rows a block, a pair for each of 12 warps, in one chunk.
  const Cut gpt2(3072, 768, false, 2, 256, 4, 132, 37'120);
  CHECK(gpt2.chunk_outputs == 24);
  CHECK(gpt2.tasks == 12);
}
