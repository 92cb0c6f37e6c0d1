// Merging a few short lists of ranks that are each in order. A rank's place in the whole is the sum of its
// places in the lists, and a binary search finds each of those.
#pragma once

#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/warp/rank.cuh"

namespace microgpt::detail {

/// In shared memory. The whole block calls `fill` and then `merge`, each of which ends with a barrier.
class ShortLists {
 public:
  __device__ static bool take(int count, int k) { return count <= most_lists && k < room; }

  /// `list(i)` gives each of `count` lists of k. Their tokens' ids lie in ranges that do not overlap.
  template <class List>
  __device__ void fill(List list, int count, int k) {
    for (int i = block::thread(); i < count * room; i += block::threads()) {
      const warp::Rank rank = i % room < k ? list(i / room)[i % room] : warp::Rank{};
      keys_[i / room][i % room] = rank.key;
      tokens_[i / room][i % room] = rank.token;
    }
    __syncthreads();
  }

  /// Writes the first k of all to `best`.
  __device__ void merge(warp::Rank* best, int count, int k) const {
    for (int i = block::thread(); i < count * room; i += block::threads()) {
      const int own = i / room;
      if (i % room >= k) continue;
      const warp::Rank mine{keys_[own][i % room], tokens_[own][i % room]};
      int place = 0;
#pragma unroll 4
      for (int other = 0; other < count; ++other) {
        const bool wins_ties = tokens_[other][0] < mine.token;
        const int ahead = count_above(keys_[other], wins_ties ? mine.key - 1 : mine.key);
        place += other == own ? i % room : ahead;
      }
      if (place < k) best[place] = mine;
    }
    __syncthreads();
  }

 private:
  static constexpr int most_lists = 8;  // the work grows with their square
  static constexpr int room = 64;       // for each, with a spare place at least

  __device__ static int count_above(const int (&keys)[room], int key) {
    int above = 0;
#pragma unroll
    for (int step = room / 2; step > 0; step /= 2) above += keys[above + step - 1] > key ? step : 0;
    return above;
  }

  int keys_[most_lists][room];
  int tokens_[most_lists][room];
};

}  // namespace microgpt::detail
