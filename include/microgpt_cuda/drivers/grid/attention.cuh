// Attention: a block for each head, and more as the context grows. The cached keys and values are on their
// way while the block waits for this token's own, which it takes straight from the mailbox.
#pragma once

#include "microgpt_cuda/drivers/grid/plan.cuh"
#include "microgpt_cuda/warp/head_attention.cuh"
#include "microgpt_cuda/warp/rope.cuh"

namespace microgpt::detail::grid {

template <class T>
struct Attention {
  /// The last three warps wait for the query, the key and the value. The others read the cache.
  static constexpr int reading_warps = block_warps - 3;

  const Plan<T>& plan;
  T* keys;
  T* values;
  int position;
  float scale;
  unsigned round;
  Watch& watch;

  __device__ void operator()() const {
    const int log2_lanes = !aligned() || plan.head_size > 128 ? 5 : plan.head_size > 64 ? 4 : 3;
    const int log2_turn = (sizeof(T) == 2 ? 7 : 6) - log2_lanes;
    static_assert(HeadAttention<8, T>::turn == (sizeof(T) == 2 ? 16 : 8));
    const int turns = (position + (1 << log2_turn) - 1) >> log2_turn;
    // Merging several blocks' parts takes another hand-over, which costs about two more turns each.
    const int splits =
        turns <= 2 * reading_warps ? 1 : min(pieces(turns, reading_warps), plan.blocks_per_head);
    for (int task = this_block(); task < plan.heads * splits; task += blocks()) {
      const Share split{splits == 1 ? 0 : task / plan.heads, splits};
      attend(task - split.index * plan.heads, split, log2_lanes, turns);
    }
  }

 private:
  __device__ bool aligned() const { return plan.head_size % 8 == 0; }

  /// Ends with a barrier.
  __device__ void attend(int head, Share split, int log2_lanes, int turns) const {
    const int kv_head = plan.group == 1 ? head : head / plan.group;
    if (warp::index() >= reading_warps) receive(warp::index() - reading_warps, head, kv_head);
    if (log2_lanes < 5) {
      log2_lanes == 3 ? sum<8, true>(kv_head, split) : sum<16, true>(kv_head, split);
    } else {
      aligned() ? sum<32, true>(kv_head, split) : sum<32, false>(kv_head, split);
    }
    merge(head, split, 1 + min(reading_warps, turns - split.index * reading_warps));
    if (split.index == 0 && head == kv_head * plan.group) append(kv_head);
    __syncthreads();
  }

  /// The query, then the key, then the value.
  __device__ T* own(int which) const {
    return shared_at<T>(plan.shared.head) + which * general::padded(plan.head_size);
  }
  __device__ float* part(int index) const {
    return shared_at<float>(plan.shared.parts) + index * warp::attention_part_size(plan.head_size);
  }

  __device__ std::ptrdiff_t place(int kv_head, unsigned at) const {
    constexpr unsigned page_size = general::Cache<T>::page_size;
    return static_cast<std::ptrdiff_t>((at / page_size * plan.kv_heads + kv_head) * page_size +
                                       at % page_size) *
           plan.head_size;
  }

  /// Each warp makes a part. Part 0 is this token's own, and is empty in later splits. Ends with a barrier.
  template <int Lanes, bool Aligned>
  __device__ void sum(int kv_head, Share split) const {
    using Head = HeadAttention<Lanes, T>;
    static_assert(general::Cache<T>::page_size % Head::turn == 0);
    const auto load = [&](int first) {
      return Head::template load<Aligned>(keys + place(kv_head, first), values + place(kv_head, first),
                                          plan.head_size, position - first);
    };
    const auto mine = [&](int which) {
      return Head::start() < plan.head_size
                 ? *reinterpret_cast<const Pack<T, Head::run>*>(own(which) + Head::start())
                 : Pack<T, Head::run>{};
    };
    int first = (split.index * reading_warps + warp::index()) * Head::turn;
    int end = warp::index() < reading_warps ? position : 0;
    const bool reads = first < end;
    typename Head::Turn turn{};
    if (reads) turn = load(first);
    __syncthreads();  // this token's query, key and value are here

    const bool newest = warp::index() == block_warps - 1;
    if (newest) {
      turn.keys[0] = mine(1);
      turn.values[0] = mine(2);
      first = 0;
      end = split.index == 0 ? 1 : 0;
    }
    if (reads || newest) {
      const auto query = mine(0);
      Head sums;
      while (first < end) {
        sums.add(query, scale, turn, first, end);
        first += split.count * reading_warps * Head::turn;
        if (first < end) turn = load(first);
      }
      sums.store(part(newest ? 0 : warp::index() + 1), plan.head_size);
    }
    __syncthreads();
  }

  /// For a warp: waits for the head's query, key or value, and rotates it.
  __device__ void receive(int which, int head, int kv_head) const {
    const int head_size = plan.head_size;
    const int begin = (which == 0 ? head : plan.heads + (which - 1) * plan.kv_heads + kv_head) * head_size;
    T* const elements = own(which);
    plan.mail.outputs[qkv].collect(begin, begin + head_size, round, {warp::lane(), warp::size}, watch,
                                   [&](int first, const auto& run) {
                                     unsigned i = first - begin;
                                     for (const T value : run.values) {
                                       if (i < static_cast<unsigned>(head_size)) elements[i] = value;
                                       ++i;
                                     }
                                   });
    __syncwarp();
    if (which == 2) return;
#pragma unroll 1
    for (int pair = warp::lane(); pair < plan.rope.pairs; pair += warp::size) {
      const float angle = static_cast<float>(position) * shared_at<float>(plan.shared.frequencies)[pair];
      const float2 turned =
          warp::turn({to_float(elements[pair]), to_float(elements[plan.rope.pairs + pair])}, angle);
      elements[pair] = from_float<T>(turned.x);
      elements[plan.rope.pairs + pair] = from_float<T>(turned.y);
    }
  }

  __device__ void append(int kv_head) const {
    if (block::thread() >= plan.head_size) return;
    keys[place(kv_head, position) + block::thread()] = own(1)[block::thread()];
    values[place(kv_head, position) + block::thread()] = own(2)[block::thread()];
  }

  /// Calls `use(i, attended)` for each element of the head, over the first `count` parts.
  template <class Use>
  __device__ void for_each_merged(int count, Use use) const {
    constexpr int lanes = 4;
    constexpr int per_warp = warp::size / lanes;
#pragma unroll 1
    for (int first = (block_warps - 1 - warp::index()) * per_warp; first < plan.head_size;
         first += block_warps * per_warp) {
      const int i = first + warp::lane() / lanes;
      const auto attended = warp::merge_attention<lanes>(part(0), AtMost<most_splits>{count}, plan.head_size,
                                                         min(i, plan.head_size - 1));
      if (i < plan.head_size && warp::lane<lanes>() == 0) use(i, attended);
    }
  }

  /// Merges the warps' `count` parts, and then in the first split the blocks', and posts the head.
  __device__ void merge(int head, Share split, int count) const {
    if (split.count > 1) {
      const int size = warp::attention_part_size(plan.head_size);
      const int start = head * most_splits * size;
      for_each_merged(count, [&](int i, warp::Attended attended) {
        const int mine = start + split.index * size;
        plan.mail.parts.post(mine + 2 + i, attended.sum, round);
        if (i > 0) return;
        plan.mail.parts.post(mine, attended.softmax.highest, round);
        plan.mail.parts.post(mine + 1, attended.softmax.total, round);
        plan.mail.parts.pad(mine + 2 + plan.head_size, 0, round);
      });
      if (split.index > 0) return;
      __syncthreads();
      plan.mail.parts.collect(start, start + split.count * size, round, {block::thread(), block_threads},
                              watch, [&](int first, const auto& run) {
                                *reinterpret_cast<Mailbox<float>::Run*>(part(0) + (first - start)) = run;
                              });
      __syncthreads();
      count = split.count;
    }
    for_each_merged(count, [&](int i, warp::Attended attended) {
      plan.mail.attended.post(head * plan.head_size + i, from_float<T>(attended.value()), round);
    });
  }
};

}  // namespace microgpt::detail::grid
