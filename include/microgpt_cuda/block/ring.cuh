#pragma once

#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/core/copy_intrinsics.hpp"
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/pack.cuh"

namespace microgpt::detail {

/// Slots of shared memory that are filled from global memory, and then used, in turn. From sm_90 on a fill
/// goes on by itself, so the memory is busy whatever the block waits for. Elsewhere the block makes the copy
/// there and then.
///
/// Every thread has its own Ring. Between the use of a slot and its next fill come a barrier and then
/// `reclaim`. Another barrier comes between that fill and its use. Each fill is taken before the block ends.
class Ring {
 public:
  static constexpr int max_slots = 8;

  struct Barriers {
    CopyBarrier of_slot[max_slots];
  };

  /// Where it lies in the block's `shared_memory`. The sizes are multiples of 16.
  struct Place {
    int offset;
    int slots;
    int slot_bytes;
  };

  /// A barrier must follow.
  __device__ Ring(const Place& place, Barriers& barriers) : place_(place), barriers_(barriers) {
    if (block::thread() < place.slots) barriers.of_slot[block::thread()].initialize();
  }

  /// Whether this thread has a part in fills, and so must make each of them. From sm_90 on only thread
  /// `filler` has.
  __device__ static bool fills(int filler) { return !CopyBarrier::available || block::thread() == filler; }

  /// Makes the slots that the block has finished reading safe for this thread to fill.
  __device__ static void reclaim() { CopyBarrier::fence(); }

  /// Fills the next slot with `bytes` in all. `for_each_piece(copy)` calls `copy(offset, from, bytes)` for
  /// each stretch, where all three are multiples of 16.
  template <class ForEachPiece>
  __device__ void fill(int bytes, ForEachPiece for_each_piece) {
    char* slot = shared_memory<char>() + start(to_fill_);
    CopyBarrier& barrier = barriers_.of_slot[to_fill_];
    to_fill_ = to_fill_ + 1 < place_.slots ? to_fill_ + 1 : 0;
    barrier.expect(bytes);
    for_each_piece([&](int offset, const char* from, int count) {
      if constexpr (CopyBarrier::available) {
        barrier.copy(slot + offset, from, count);
      } else {
#pragma unroll 4
        for (int i = block::thread() * pack_bytes; i < count; i += block::threads() * pack_bytes) {
          *reinterpret_cast<Pack<float>*>(slot + offset + i) =
              *reinterpret_cast<const Pack<float>*>(from + i);
        }
      }
    });
  }

  /// Waits for the oldest fill that has not been taken, and gives its offset in `shared_memory`.
  __device__ int take() {
    const int slot = start(to_take_);
    barriers_.of_slot[to_take_].wait(parity_);
    if (++to_take_ == place_.slots) {
      to_take_ = 0;
      parity_ ^= 1;
    }
    return slot;
  }

 private:
  __device__ int start(int slot) const { return place_.offset + slot * place_.slot_bytes; }

  const Place& place_;
  Barriers& barriers_;
  int to_fill_ = 0;
  int to_take_ = 0;
  int parity_ = 0;
};

}  // namespace microgpt::detail
