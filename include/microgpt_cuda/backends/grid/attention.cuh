// Attention: a block for each head, and more as the context grows. The cached keys and values are on their
// way while the block waits for this token's own, which it takes straight from the mailbox.
#pragma once

#include <type_traits>

#include "microgpt_cuda/backends/grid/plan.cuh"
#include "microgpt_cuda/runtime/prefix_index.hpp"
#include "microgpt_cuda/warp/head_attention.cuh"
#include "microgpt_cuda/warp/mma_attention.cuh"
#include "microgpt_cuda/warp/rope.cuh"

namespace microgpt::detail::grid {

template <class T>
struct Attention {
  /// The last three warps wait for the query, the key and the value. The others read the cache.
  static constexpr int reading_warps = block_warps - 3;

  const Plan<T>& plan;
  T* keys;
  T* values;
  const int* pages;
  int position;
  float scale;
  unsigned round;
  Watch& watch;

  /// How many blocks share each head.
  __device__ static int splits_at(const Plan<T>& plan, int position) {
    const int turns = turns_at(plan, position);
    // Merging several blocks' parts takes another hand-over, which costs about two more turns each.
    return turns <= 2 * reading_warps ? 1 : min(pieces(turns, reading_warps), plan.blocks_per_head);
  }

  __device__ void operator()(int splits) const {
    for (int task = this_block(); task < plan.heads * splits; task += blocks()) {
      if (task != this_block()) __syncthreads();  // the last task is done with its parts
      const Share split{splits == 1 ? 0 : task / plan.heads, splits};
      attend(task - split.index * plan.heads, split);
    }
  }

 private:
  __device__ static int turns_at(const Plan<T>& plan, int position) {
    return (position + (1 << plan.log2_turn) - 1) >> plan.log2_turn;
  }

  /// Each warp that reads makes a part, and part 0 is this token's own.
  __device__ void attend(int head, Share split) const {
    const int kv_head = plan.group == 1 ? head : head / plan.group;
    if (warp::index() >= reading_warps) {
      receive(warp::index() - reading_warps, head, kv_head);
      meet();
      if (warp::index() == reading_warps) weigh_own(split);
    } else if (plan.log2_lanes < 5) {
      plan.log2_lanes == 3 ? read<8, true>(kv_head, split) : read<16, true>(kv_head, split);
    } else {
      plan.head_size % 8 == 0 ? read<32, true>(kv_head, split) : read<32, false>(kv_head, split);
    }
    __syncthreads();
    merge(head, split, 1 + min(reading_warps, turns_at(plan, position) - split.index * reading_warps));
    if (split.index == 0 && head == kv_head * plan.group) append(kv_head);
  }

  /// The query, then the key, then the value.
  __device__ T* own(int which) const {
    return shared_at<T>(plan.shared.head) + which * operators::padded(plan.head_size);
  }
  __device__ float* part(int index) const {
    return shared_at<float>(plan.shared.parts) + index * warp::attention_part_size(plan.head_size);
  }

  __device__ std::ptrdiff_t place(int kv_head, unsigned at) const {
    return static_cast<std::ptrdiff_t>((pages[at / page_size] * plan.kv_heads + kv_head) * page_size +
                                       at % page_size) *
           plan.head_size;
  }

  /// A barrier that the warps reach in different places. After it, this token's query, key and value are
  /// here.
  __device__ static void meet() { __barrier_sync_count(1, block_threads); }

  template <int Lanes, bool Aligned>
  __device__ void read(int kv_head, Share split) const {
    using Head = std::conditional_t<Lanes == 8 && sizeof(T) == 2, MmaAttention<T>, HeadAttention<Lanes, T>>;
    static_assert(page_size % Head::turn == 0);
    const auto load = [&](int first) {
      return Head::template load<Aligned>(keys + place(kv_head, first), values + place(kv_head, first),
                                          plan.head_size, position - first);
    };
    int first = (split.index * reading_warps + warp::index()) * Head::turn;
    if (first >= position) return meet();
    typename Head::Turn turn = load(first);
    meet();
    const auto query = Head::load_query(own(0), plan.head_size);
    Head sums;
    while (true) {
      sums.add(query, scale, turn, first, position);
      first += split.count * reading_warps * Head::turn;
      if (first >= position) break;
      turn = load(first);
    }
    sums.store(part(warp::index() + 1), plan.head_size);
  }

  /// For a warp: the part of this token itself, which counts only in the first split.
  __device__ void weigh_own(Share split) const {
    const bool counts = split.index == 0;
    float product = 0;
#pragma unroll 2
    for (int i = warp::lane(); i < plan.head_size; i += warp::size) {
      product += to_float(own(0)[i]) * to_float(own(1)[i]);
      part(0)[2 + i] = counts ? to_float(own(2)[i]) : 0;
    }
    product = warp::sum(product);
    if (warp::lane() == 0)
      *reinterpret_cast<float2*>(part(0)) = counts ? float2{scale * product, 1} : float2{-infinity, 0};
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
