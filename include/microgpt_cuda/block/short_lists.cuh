// Merging a few short lists of ranks that are each in order. A rank's place in the whole is the sum of its
// places in the lists, and a binary search finds each of those.
#pragma once

#include <climits>

#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/warp/rank.cuh"

namespace microgpt::detail {

class ShortLists {
 public:
  /// The work grows with the square of the lists.
  static constexpr int most_lists = 8;
  static constexpr int room = 64;  ///< for each, with a spare place at least

  using Scratch = int[most_lists][room];

  __device__ static bool take(int count, int k) { return count <= most_lists && k < room; }

  /// For the whole block: writes the first k of `count` lists of k to `best`, and ends with a barrier.
  /// `list(i)` gives one, whose tokens all have lower ids than those of the next.
  template <class List>
  __device__ static void merge(warp::Rank* best, List list, int count, int k, Scratch& keys) {
    for (int i = block::thread(); i < count * room; i += block::threads())
      keys[i / room][i % room] = i % room < k ? list(i / room)[i % room].key : INT_MIN;
    __syncthreads();
    for (int i = block::thread(); i < count * room; i += block::threads()) {
      const int own = i / room;
      if (i % room >= k) continue;
      const warp::Rank mine = list(own)[i % room];
      int place = 0;
#pragma unroll 4
      for (int other = 0; other < count; ++other) {
        const int ahead = count_above(keys[other], other < own ? mine.key - 1 : mine.key);  // ties go by id
        place += other == own ? i % room : ahead;
      }
      if (place < k) best[place] = mine;
    }
    __syncthreads();
  }

 private:
  __device__ static int count_above(const int (&keys)[room], int key) {
    int above = 0;
#pragma unroll
    for (int step = room / 2; step > 0; step /= 2) above += keys[above + step - 1] > key ? step : 0;
    return above;
  }
};

}  // namespace microgpt::detail
