// Reductions of one value a thread. Every thread gets the same bits, and the order of a sum is fixed.
#pragma once

#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/warp/rank.cuh"

namespace microgpt::block {

/// Scratch for reducing any type of up to 8 bytes.
struct ReduceScratch {
  unsigned long long of_warp[max_warps];
};

}  // namespace microgpt::block

namespace microgpt::detail {

/// Gives lane i of each group of `Lanes` the `value` of warp i, or `neutral` past the last warp.
template <int Lanes, class T>
__device__ T across_warps(T value, T neutral, block::ReduceScratch& scratch) {
  static_assert(sizeof(T) <= sizeof scratch.of_warp[0]);
  T* of_warp = reinterpret_cast<T*>(scratch.of_warp);
  if (warp::lane() == 0) of_warp[warp::index()] = value;
  __syncthreads();
  value = warp::lane<Lanes>() < block::warps() ? of_warp[warp::lane<Lanes>()] : neutral;
  __syncthreads();  // every warp has read, so the scratch is free
  return value;
}

}  // namespace microgpt::detail

namespace microgpt::block {

/// Applies `reduce_warp`, a reduction of a warp to all its lanes, in each warp and then to the warps'
/// results. `neutral` must not change a result.
template <class T, class ReduceWarp>
__device__ T reduce(T value, T neutral, ReduceScratch& scratch, ReduceWarp reduce_warp) {
  return reduce_warp(detail::across_warps<warp::size>(reduce_warp(value), neutral, scratch));
}

__device__ inline float sum(float value, ReduceScratch& scratch) {
  return reduce(value, 0.F, scratch, [](float part) { return warp::sum(part); });
}

/// The one of the threads' ranks that is ahead of the others.
__device__ inline warp::Rank first(warp::Rank mine, ReduceScratch& scratch) {
  return reduce(mine, {}, scratch, [](warp::Rank rank) { return warp::first(rank); });
}

}  // namespace microgpt::block
