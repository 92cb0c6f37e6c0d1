#pragma once

#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/warp/head_attention.cuh"

namespace microgpt::block {

/// Attends with `query` over the positions from `begin` to `end` - 1, and calls `store(i, attended)` for each
/// element i of the head, in some thread. The head size is at most 8 x `Lanes`.
/// `scratch` has a part for each warp, of which there are 16 at most.
template <int Lanes, class T, class Store>
__device__ void attend(const T* query, const CachedHead<T>& head, int begin, int end, float scale,
                       float* scratch, Store store) {
  using Attention = detail::HeadAttention<Lanes, T>;
  const int head_size = head.cache.head_size;
  const auto mine = Pack<T, Attention::run>::load(query + Attention::start(), head_size - Attention::start());
  Attention attention;
  for (int first = begin + warp::index() * Attention::turn; first < end; first += warps() * Attention::turn) {
    attention.add(mine, scale, Attention::load(head, first, end), first, end);
  }
  attention.store(scratch + warp::index() * warp::attention_part_size(head_size), head_size);
  __syncthreads();
  const AtMost<max_warps / 2> busy_warps{min(warps(), pieces(end - begin, Attention::turn))};
  for (int i = thread(); i < head_size; i += threads())
    store(i, warp::merge_attention(scratch, busy_warps, head_size, i));
  __syncthreads();
}

}  // namespace microgpt::block
