#pragma once

#include "microgpt_cuda/block/select.cuh"

namespace microgpt::block {

inline constexpr int max_top_k = 256;

}  // namespace microgpt::block

namespace microgpt::detail {

/// Keeps the k best of the tokens that stream through a block's registers. The block has at least k threads.
///
/// Each thread knows the highest logit that it has seen. If every warp has k / warps lanes whose highest
/// reaches some bar, then k tokens do, and no token under the bar can be among the best. So only about 2k
/// tokens ever need sorting, and the rest cost one comparison. Where the bar lets too many through, as with
/// ties, `select` raises it.
class TopK {
 public:
  static constexpr int capacity = 4 * block::max_top_k;

  struct Scratch {
    long long lists[2][capacity];  // packed ranks; `sift` moves them from one to the other
    int lengths[2];
    int bars[block::max_warps];
    SelectScratch select;
  };

  /// `bar` is any rank that k of the tokens to come are not behind.
  __device__ TopK(int k, Scratch& scratch, warp::Rank bar = {}) : k_(k), scratch_(scratch), bar_(bar) {
    if (block::thread() == 0) scratch.lengths[0] = scratch.lengths[1] = 0;
  }

  /// Takes in each thread's `logits`, where the id of logit i is `token(i)`. No id may come twice.
  template <int N, class Token>
  __device__ void offer(const float (&logits)[N], Token token) {
    static_assert(N <= 32);
#pragma unroll
    for (const float logit : logits) highest_ = fmaxf(highest_, logit);
    raise_bar();
    unsigned waiting = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) waiting |= logits[i] < bar_.logit() ? 0 : 1U << i;
    while (true) {
      for (; waiting != 0; waiting &= waiting - 1) {
        const int i = __ffs(static_cast<int>(waiting)) - 1;
        if (!admit({warp::ordered(pick(logits, i)), token(i)}, current_)) break;
      }
      if (__syncthreads_or(static_cast<int>(waiting != 0)) == 0) return;
      keep_only_k();
    }
  }

  /// Writes the k best to `best`, in order. NaN counts as the highest logit. It ends with a barrier.
  __device__ void finish(warp::Rank* best) {
    sift();
    if (length() > 2 * k_ + slack) keep_only_k();
    // A token's place is the number of tokens ahead of it.
    const long long* list = scratch_.lists[current_];
    const int count = length();
    for (int first = warp::index() * per_warp; first < count; first += block::warps() * per_warp) {
      const int i = first + warp::lane() / counting_lanes;
      const long long mine = list[min(i, count - 1)];
      int ahead = 0;
#pragma unroll 8
      for (int other = warp::lane<counting_lanes>(); other < count; other += counting_lanes)
        ahead += list[other] > mine ? 1 : 0;
      ahead = warp::sum<counting_lanes>(ahead);
      if (i < count && ahead < k_ && warp::lane<counting_lanes>() == 0)
        best[ahead] = warp::Rank::unpack(mine);
    }
    __syncthreads();
  }

  /// Element `index` of an array that must stay in registers.
  template <class T, int N>
  __device__ static T pick(const T (&array)[N], int index) {
    T picked = array[0];
#pragma unroll
    for (int i = 1; i < N; ++i) picked = i == index ? array[i] : picked;
    return picked;
  }

 private:
  static constexpr int counting_lanes = 2;
  static constexpr int per_warp = warp::size / counting_lanes;
  /// Sorting by counting takes quadratic time, but for this many spare tokens less than a `select`.
  static constexpr int slack = 128;

  __device__ int length() const { return min(scratch_.lengths[current_], capacity); }

  __device__ void raise_bar() {
    // The lane's number in the lowest bits makes each round remove one lane, and only lowers the bar.
    int key = (warp::ordered(highest_) & -warp::size) | warp::lane();
    int bar = 0;
    for (int taken = 0; taken < k_; taken += block::warps()) {
      bar = warp::max(key);
      if (key == bar) key = INT_MIN;
    }
    if (warp::lane() == 0) scratch_.bars[warp::index()] = bar & -warp::size;
    __syncthreads();
    const warp::Rank lowest{warp::min(scratch_.bars[min(warp::lane(), block::warps() - 1)]), INT_MAX};
    if (lowest.ahead_of(bar_)) bar_ = lowest;
  }

  /// Adds `rank` to a list unless it is behind the bar. False where the list has no room for it.
  __device__ bool admit(warp::Rank rank, int list) {
    if (bar_.ahead_of(rank)) return true;
    const int place = atomicAdd(&scratch_.lengths[list], 1);
    if (place < capacity) scratch_.lists[list][place] = rank.packed();
    return place < capacity;
  }

  template <class Visit>
  __device__ void for_each_listed(Visit visit) const {
    const int count = length();
    for (int i = block::thread(); i < count; i += block::threads())
      visit(warp::Rank::unpack(scratch_.lists[current_][i]));
  }

  /// Drops the listed tokens that the bar has risen over.
  __device__ void sift() {
    for_each_listed([&](warp::Rank rank) { admit(rank, 1 - current_); });
    __syncthreads();
    if (block::thread() == 0) scratch_.lengths[current_] = 0;
    current_ = 1 - current_;
  }

  __device__ void keep_only_k() {
    const warp::Rank kth = select([&](auto visit) { for_each_listed(visit); }, k_, scratch_.select);
    if (kth.ahead_of(bar_)) bar_ = kth;
    sift();
  }

  int k_;
  Scratch& scratch_;
  warp::Rank bar_;  // no token behind it is among the k best
  int current_ = 0;
  float highest_ = -infinity;
};

}  // namespace microgpt::detail
