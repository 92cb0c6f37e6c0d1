// A ring of shared memory that one warp fills with chunks from global memory, while other warps take them in
// the same order. From sm_80 on a fill goes on by itself, so the memory is busy whatever the block waits for.
#pragma once

#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/core/barrier_intrinsics.cuh"
#include "microgpt_cuda/core/copy_intrinsics.hpp"
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/pack.cuh"

namespace microgpt::detail {

/// Where it lies in the block's `shared_memory`. These sizes, and those of chunks, are multiples of 16.
struct Ring {
  static constexpr int max_chunks = 16;

  /// In shared memory. Chunk n has the entries n % `max_chunks`.
  struct Control {
    PhaseBarrier filled[max_chunks];
    PhaseBarrier freed[max_chunks];
    int starts[max_chunks];

    /// For the whole block. A barrier must follow.
    __device__ void initialize(int taking_warps) {
      if (block::thread() >= max_chunks) return;
      filled[block::thread()].initialize(warp::size);
      freed[block::thread()].initialize(taking_warps);
      PhaseBarrier::fence_bulk_copies();
    }
  };

  int offset;
  int bytes;

  /// A chunk follows the one before it, which stops at `end`, or goes to the front where it would not fit.
  __device__ int start_of(int chunk_bytes, int end) const { return end + chunk_bytes <= bytes ? end : 0; }

  __device__ static void await(const PhaseBarrier (&barriers)[max_chunks], unsigned chunk) {
    while (!barriers[chunk % max_chunks].has_ended(chunk / max_chunks % 2)) clock64();
  }
};

/// The filling warp's end. All its lanes call `open`, `copy` any number of times, and `close`, for each
/// chunk.
class RingFiller {
 public:
  __device__ RingFiller(const Ring& ring, Ring::Control& control, Copies copies)
      : ring_(ring), control_(control), copies_(copies) {}

  /// Waits until the chunks in the way have been freed.
  __device__ void open(int bytes) {
    start_ = ring_.start_of(bytes, end_);
    while (oldest_ != next_ && oldest_is_in_the_way(bytes)) Ring::await(control_.freed, oldest_++);
    __syncwarp();
    if (warp::lane() == 0) control_.starts[next_ % Ring::max_chunks] = start_;
    end_ = start_ + bytes;
    if (in_bulk()) PhaseBarrier::fence_bulk_copies();
  }

  /// Starts a copy to `offset` in the chunk. All three arguments are multiples of 16.
  __device__ void copy(int offset, const char* from, int bytes) {
    char* to = shared_memory<char>() + ring_.offset + start_ + offset;
    if (in_bulk()) {
      if (warp::lane() == 0) filled().copy_in_bulk(to, from, bytes);
    } else if (copies_ == Copies::plain) {
      copy_through_registers(to, from, bytes);
    } else {
#pragma unroll 4
      for (int i = warp::lane() * pack_bytes; i < bytes; i += warp_bytes) copy_async_once(to + i, from + i);
    }
  }

  __device__ void close() {
    in_bulk() || copies_ == Copies::plain ? filled().arrive() : filled().arrive_after_copies();
    ++next_;
    __syncwarp();
  }

  /// Waits for the last chunk. A block must not end while a copy is under way.
  __device__ void drain() const {
    if (end_ > 0) Ring::await(control_.filled, next_ - 1);
  }

 private:
  static constexpr int warp_bytes = warp::size * pack_bytes;

  __device__ bool in_bulk() const { return PhaseBarrier::has_bulk_copies && copies_ == Copies::bulk; }
  __device__ PhaseBarrier& filled() const { return control_.filled[next_ % Ring::max_chunks]; }

  __device__ bool oldest_is_in_the_way(int bytes) const {
    if (next_ - oldest_ == Ring::max_chunks) return true;
    const int oldest = control_.starts[oldest_ % Ring::max_chunks];
    // The chunks in use run from the oldest's start to `end_`, and so wrap round if that start is further on.
    const bool wrap = oldest >= end_;
    if (start_ == end_) return wrap && oldest < end_ + bytes;
    return wrap || oldest < bytes;  // a chunk that goes to the front passes over all that lies behind
  }

  __device__ static void copy_through_registers(char* to, const char* from, int bytes) {
    constexpr int depth = 8;
#pragma unroll 1
    for (int first = warp::lane() * pack_bytes; first < bytes; first += depth * warp_bytes) {
      Pack<float> packs[depth] = {};
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        if (first + i * warp_bytes < bytes) load_once(packs[i].words, from + first + i * warp_bytes);
      }
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        if (first + i * warp_bytes < bytes)
          *reinterpret_cast<Pack<float>*>(to + first + i * warp_bytes) = packs[i];
      }
    }
  }

  const Ring& ring_;
  Ring::Control& control_;
  Copies copies_;
  unsigned oldest_ = 0;  // the first chunk that may still be in use
  unsigned next_ = 0;
  int start_ = 0;
  int end_ = 0;
};

/// A taking warp's end. All its lanes call `take` and then `release` for every chunk.
class RingTaker {
 public:
  /// How far it has come, which starts as zeros.
  struct Progress {
    unsigned chunks;
    int end;
  };

  __device__ RingTaker(const Ring& ring, Ring::Control& control, Progress& progress)
      : ring_(ring), control_(control), next_(progress.chunks), end_(progress.end) {}

  /// Waits for the next chunk, and gives its offset in `shared_memory`.
  __device__ int take(int bytes) {
    const int start = ring_.start_of(bytes, end_);
    end_ = start + bytes;
    Ring::await(control_.filled, next_);
    return ring_.offset + start;
  }

  __device__ void release() {
    __syncwarp();
    if (warp::lane() == 0) control_.freed[next_ % Ring::max_chunks].arrive();
    ++next_;
  }

 private:
  Ring ring_;
  Ring::Control& control_;
  unsigned& next_;
  int& end_;
};

}  // namespace microgpt::detail
