// Masks reach the kernel while it runs. The host works them out during a step's layers, and only the head
// waits.
//
// Each word travels with the number of its step, as in a mailbox, but through the host's memory. A mask that
// does not come in time ends the launch, and its step counts for nothing: the next launch makes it again.
#pragma once

#include <cstdint>
#include <vector>

#include "microgpt_cuda/backends/grid/block.cuh"
#include "microgpt_cuda/core/cycles.cuh"
#include "microgpt_cuda/runtime/backend.hpp"

namespace microgpt::detail::grid {

/// The host's end.
class MICROGPT_LOCAL MaskPost {
 public:
  /// With so many steps in a launch, the longest wait for each still leaves it well under a second.
  static constexpr int most_steps = 64;
  static constexpr long long patience = 8'000'000;  ///< cycles

  explicit MaskPost(int vocabulary) : words_(pieces(vocabulary, 32)) {}

  /// Posts the masks of a launch's first step.
  Steering start(const std::vector<Row>& rows) {
    if (posted_.size() == 0) {
      masks_.make_room(max_step_rows * words_);
      posted_.make_room(max_step_rows * (words_ + 1));
      std::fill_n(posted_.data(), posted_.size(), 0);
    }
    post(rows, true);
    return {posted_.data(), masks_.data(), words_, number_};
  }

  /// The same for its next step, in which each stream has one row, or else the only stream has them all.
  void post(const std::vector<Row>& rows, bool is_first = false) {
    ++number_;
    int fed = 0;
    for (const Row& row : rows) {
      fed += is_first ? row.count : 1;
      if (row.steer == nullptr) continue;
      int slot = fed - 1;
      for (const TokenMask& mask : row.steer->masks) {
        for (int i = 0; i < words_; ++i) put(slot * words_ + i, mask.words()[i]);
        ++slot;
      }
    }
    const Steer* alone = rows.size() == 1 ? rows[0].steer : nullptr;
    const int expected = alone != nullptr ? static_cast<int>(alone->expected.size()) : 0;
    for (int i = 0; i < max_step_rows; ++i)
      put(max_step_rows * words_ + i, i < expected ? alone->expected[i] : no_token);
  }

 private:
  void put(int index, std::uint32_t word) {
    static_cast<volatile std::uint64_t*>(posted_.data())[index] = std::uint64_t{number_} << 32 | word;
  }

  int words_;
  unsigned number_ = 0;  // of the last step posted, in any launch
  Buffer<std::uint64_t, Memory::pinned> posted_;
  Buffer<std::uint32_t> masks_;
};

/// For a warp: waits for the posted words from `begin` to before `end`, and copies them to `to`. False if
/// they are late, or if the host has cancelled and so may never post them.
template <class T>
__device__ bool receive_posted(int begin, int end, std::uint32_t* to) {
  const Header<T>& header = Context<T>::header();
  const Steering& steering = header.job.steering;
  const unsigned number = steering.first_number + (header.step_number - header.job.steps_before - 1);
  CycleCounter waited;
#pragma unroll 1
  for (int first = begin; first < end;) {
    const int index = min(first + warp::lane(), end - 1);
    const std::uint64_t word = steering.posted[index];
    if (__all_sync(warp::all_lanes, word >> 32 == number) != 0) {
      if (first + warp::lane() < end) to[index - begin] = static_cast<std::uint32_t>(word);
      first += warp::size;
      continue;
    }
    const bool gives_up =
        header.plan.signals->cancelled != 0 || waited.count_to(clock64()) > MaskPost::patience;
    if (__any_sync(warp::all_lanes, gives_up) != 0) return false;
  }
  __syncwarp();
  return true;
}

/// For a warp: fetches what the block needs of its own `row`'s mask, which is the words of its share of the
/// head. The conductor also needs the expected tokens. False if any are late.
template <class T>
__device__ __noinline__ bool receive_mask(int row) {
  Header<T>& header = Context<T>::header();
  const Steering& steering = header.job.steering;
  row = agreed(row);
  if (conducts() && row == 0) {
    const int first = max_step_rows * steering.words;
    auto* expected = reinterpret_cast<std::uint32_t*>(header.verdict.expected);
    if (!receive_posted<T>(agreed(first), agreed(first + max_step_rows), expected)) return false;
  }
  const Feed feed = Context<T>::feed(row);
  const Stream& stream = header.job.streams[feed.stream];
  const Cut& cut = header.stages[0].cut;
  const int first = row * steering.words + cut.first_output(this_block()) / 32;
  const int end = row * steering.words + pieces(cut.end_output(this_block()), 32);
  const bool wanted = stream.is_masked && feed.position >= stream.first_draw;
  return receive_posted<T>(agreed(first), agreed(wanted ? end : first), steering.masks + first);
}

}  // namespace microgpt::detail::grid
