#include "microgpt_cuda/backends/grid/cut.hpp"

#include <random>

#include "common/random_large_model.hpp"
#include "microgpt_cuda/backends/grid/costs.hpp"
#include "microgpt_cuda/backends/grid/crews.hpp"
#include "microgpt_cuda/backends/grid/passes.hpp"
#include "support/catch.hpp"

using namespace microgpt;
using namespace microgpt::detail::grid;

namespace {

/// Whether the warps whose sums make each row of a chunk have that row's tile, and share out all its inputs.
bool has_each_input_once(const Cut& cut, const Storage& matrix) {
  const int lanes = std::min(cut.chunk_outputs, finishing_lanes);
  for (int row = 0; row < cut.halves * cut.chunk_outputs; ++row) {
    const int tile = (row - row % matrix.tile_rows()) / matrix.band_rows() * cut.weights.pitch;
    int done = 0;
    for (int warp = 0; warp < worker_warps; ++warp) {
      if ((cut.sums[row % lanes].warps[row / lanes] >> warp & 1) == 0) continue;
      if (cut.shares[warp].weights != tile || cut.shares[warp].begin != done) return false;
      done = cut.shares[warp].end;
    }
    if (done != cut.chunk_inputs) return false;
  }
  return true;
}

}  // namespace

TEST_CASE("however a matrix is cut, a chunk fits its room, the warps and their sums") {
  std::mt19937 generator(7);
  const auto up_to = [&](int bits) { return 1 + static_cast<int>(generator() % (2U << generator() % bits)); };
  for (int trial = 0; trial < 5'000; ++trial) {
    const auto format = static_cast<Format>(generator() % 4);
    const int bytes = format == Format::dense && trial % 2 == 0 ? 4 : 2;
    const Storage matrix{format, bytes, up_to(18), 8 * up_to(12), up_to(1)};
    const int blocks = up_to(8), room = Cutter::least_room + 128 * (up_to(9) - 1);
    const Cut cut = Cutter(blocks, room).cut(matrix, trial % 3 > 0);
    const int rows = cut.halves * cut.chunk_outputs;
    const bool whole_groups = matrix.is_dense() || cut.chunk_inputs % detail::coding(format).group_size == 0;
    const bool sound =
        cut.chunk_bytes <= room && rows % matrix.tile_rows() == 0 && rows <= 2 * finishing_lanes &&
        cut.scales.offset + rows / matrix.band_rows() * cut.scales.pitch <= cut.chunk_bytes &&
        cut.weights.pitch >= cut.weights.in_chunk && has_each_input_once(cut, matrix) &&
        cut.end_output(blocks - 1) == matrix.outputs &&
        (cut.chunk_inputs == matrix.inputs || (cut.chunk_inputs % matrix.step() == 0 && whole_groups));
    if (!sound) {
      FAIL(matrix.outputs << " x " << matrix.inputs << " in " << name(format) << ", " << blocks
                          << " blocks, room " << room);
    }
  }
  // GPT-2's MLP on an H100: 24 rows a block in one chunk, as three tiles with four warps each.
  const Cut gpt2 = Cutter(132, 50'000).cut({Format::dense, 2, 3072, 768, 1}, true);
  CHECK(gpt2.chunk_outputs == 24);
  CHECK(gpt2.chunk_inputs == 768);
  CHECK(gpt2.sums[8].warps[0] == 0b1111'0000);
  CHECK(gpt2.weights.pitch == 1600);
}

TEST_CASE("a small model's stages take turns between two crews of blocks, and a large one's have them all") {
  const auto crews_of = [](int width, int qkv_width, int mlp_width, int attending) {
    const auto dense = [](int outputs, int inputs, int halves) {
      return Storage{Format::dense, 2, outputs, inputs, halves};
    };
    return Crews({dense(qkv_width, width, 1), dense(width, width, 1), dense(mlp_width, width, 2),
                  dense(width, mlp_width, 1)},
                 132, attending, 52 * 1024);
  };
  const auto first_and_last = [](const Cut& cut) {
    std::vector<int> blocks;
    for (int block = 0; block < 132; ++block) {
      if (cut.has(block)) blocks.push_back(block);
    }
    return std::pair{blocks.front(), blocks.back()};
  };
  const Crews smollm2 = crews_of(576, 960, 1536, 3);
  CHECK(first_and_last(smollm2.cuts[qkv]) == std::pair{0, 59});
  CHECK(smollm2.last_attending == 95);
  CHECK(first_and_last(smollm2.cuts[attention_output]) == std::pair{96, 131});
  CHECK(first_and_last(smollm2.cuts[mlp_up]) == std::pair{0, 95});
  CHECK(first_and_last(smollm2.cuts[mlp_down]) == std::pair{96, 131});

  const Crews llama = crews_of(2048, 3072, 8192, 8);
  CHECK(llama.last_attending == 131);
  CHECK(first_and_last(llama.cuts[attention_output]) == std::pair{0, 127});
  CHECK(first_and_last(llama.cuts[mlp_up]) == std::pair{0, 127});
}

TEST_CASE("the costs put the grid kernel ahead of a graph unless its copies bound it") {
  using detail::Copies;
  const StepCost gpt2_on_an_h100{12, 247e6, 3.35e12};
  CHECK(gpt2_on_an_h100.seconds_on_the_kernel(132, Copies::bulk) < gpt2_on_an_h100.seconds_on_a_graph());
  CHECK(gpt2_on_an_h100.seconds_on_the_kernel(132, Copies::async) < gpt2_on_an_h100.seconds_on_a_graph());
  CHECK(gpt2_on_an_h100.seconds_on_the_kernel(132, Copies::plain) > gpt2_on_an_h100.seconds_on_a_graph());

  Config config = programs::llama_config(1, 128, 2, 1, 256, 8, 1000);
  const Weights weights = programs::random_large_model(config, 1).weights;
  const double in_layer = 128 * (256 + 128 + 3 * 256), in_head = 128 * 1000;
  CHECK(matrix_bytes(config, weights) == 2 * (in_layer + in_head));
  config.format = Format::w8;
  const double in_padding = 128 * 8;  // which fills the head's last tile of 16 rows
  CHECK(matrix_bytes(config, weights) == (in_layer + in_head + in_padding) * 34 / 32);
}

TEST_CASE("a Divisor divides exactly at every multiple") {
  for (const int divisor : {1, 3, 8, 12, 3072, 65528, 1 << 18}) {
    for (int quotient = 1; quotient <= 12; ++quotient) {
      CHECK(Divisor(divisor).quotient(quotient * divisor) == quotient);
      CHECK(Divisor(divisor).quotient(quotient * divisor - 1) == quotient - 1);
    }
  }
}

TEST_CASE("short rows share the grid kernel's passes, and a follower goes where its leader does, but later") {
  const int pages[] = {5};
  std::vector<detail::Row> rows;
  for (const int count : {1, 3, 0, 9, 0, 7, 1, 2})
    rows.push_back({nullptr, 0, 4, count, count > 0 ? pages : nullptr});
  rows.back().scored = 2;
  rows.push_back({nullptr, 20, 4, 2, pages});  // the start of a longer prompt
  const Passes passes(rows, 8);
  using Places = std::vector<std::size_t>;
  CHECK(passes.on_operators.places == Places{3, 4, 7, 8});
  REQUIRE(passes.on_kernel.size() == 3);
  CHECK(passes.on_kernel[0].places == Places{0, 1});
  CHECK(passes.on_kernel[1].places == Places{2, 5});
  CHECK(passes.on_kernel[2].places == Places{6});
  const detail::Row& follower = passes.on_kernel[1].rows[0];
  CHECK(follower.position == 6);
  CHECK(follower.count == 1);
  CHECK(follower.pages == pages);
}
