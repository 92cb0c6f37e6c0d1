// A ring of shared memory that some warps fill with chunks from global memory, while others take them in the
// same order. From sm_80 on a fill goes on by itself, so the memory is busy whatever the block waits for.
#pragma once

#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/core/barrier_intrinsics.cuh"
#include "microgpt_cuda/core/copy_intrinsics.hpp"
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/memory_intrinsics.hpp"
#include "microgpt_cuda/core/pack.cuh"
#include "microgpt_cuda/core/size.hpp"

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
    __device__ void initialize(int filling_warps, int taking_warps) {
      if (block::thread() >= max_chunks) return;
      filled[block::thread()].initialize(filling_warps * warp::size + 1);  // the last is for the start
      freed[block::thread()].initialize(taking_warps * warp::size);
      PhaseBarrier::fence_bulk_copies();
    }
  };

  int offset;
  int bytes;

  __device__ static void await(const PhaseBarrier (&barriers)[max_chunks], unsigned chunk) {
    while (__all_sync(warp::all_lanes, barriers[chunk % max_chunks].has_ended(chunk / max_chunks % 2)) == 0)
      clock64();
  }
};

/// Some stretches of global memory on their way to a chunk. All but `count` are bytes, and multiples of 16.
struct Bands {
  const char* from;
  int stride;  ///< from one to the next there
  int offset;  ///< of the first in the chunk
  int pitch;   ///< from one to the next there
  int bytes;
  int count;

  __device__ bool are_joined() const { return pitch == bytes && stride == bytes; }
};

/// A filling warp's end. All the lanes of all such `warps` call `open`, `copy` any number of times, and
/// `close`, for each chunk. Bulk copies take only one warp.
class RingFiller {
 public:
  /// For bulk copies. With `cp.async`, CUDA 13.0 can make an illegal instruction of a policy.
  std::uint64_t policy = streaming_policy(0);
  /// The fewest cycles that a kilobyte of bulk copies takes to start. A burst of them would fill the queues
  /// that the block's other loads wait in.
  int pace = 0;

  /// It starts with an empty ring, and so waits until the chunks before number `next` have been freed.
  __device__ RingFiller(const Ring& ring, Ring::Control& control, Copies copies, Share warps,
                        unsigned next = 0)
      : ring_(ring), control_(control), copies_(copies), warps_(warps), oldest_(next), next_(next) {
    if (next > 0) Ring::await(control.freed, next - min(1U + warp::lane() % (Ring::max_chunks - 1), next));
  }

  __device__ unsigned next() const { return next_; }

  /// Takes over the next chunk, which an earlier filler has closed.
  __device__ void adopt(int bytes) {
    starts_ = control_.starts[next_++ % Ring::max_chunks];
    end_ = starts_ + bytes;
  }

  /// A chunk follows the one before it, or goes to the front where it would not fit. Waits until the chunks
  /// in its way have been freed.
  __device__ void open(int bytes) {
    start_ = end_ + bytes <= ring_.bytes ? end_ : 0;
    while (oldest_ != next_ && oldest_is_in_the_way(bytes)) Ring::await(control_.freed, oldest_++);
    if (warp::lane() == static_cast<int>(next_ % Ring::max_chunks)) starts_ = start_;
    if (warp::lane() == 0 && warps_.index == 0) {
      control_.starts[next_ % Ring::max_chunks] = start_;
      filled().arrive();
    }
    end_ = start_ + bytes;
    if (in_bulk()) PhaseBarrier::fence_bulk_copies();
  }

  __device__ void copy(const Bands& bands) {
    if (in_bulk()) return copy_in_bulk(bands);
    const int own = warp::lane() * pack_bytes;
    if (copies_ == Copies::plain) {
      for_each_piece(bands, 2 * piece, [&](char* to, const char* from, int bytes) {
        copy_through_registers(to + own, from + own, bytes - own);
      });
    } else {
      for_each_piece(bands, piece, [&](char* to, const char* from, int bytes) {
#pragma unroll 1
        for (int done = 0; done < bytes; done += piece)
          start_piece(to + own + done, from + own + done, bytes - own - done);
      });
    }
  }

  __device__ void close() {
    __syncwarp();
    in_bulk() || copies_ == Copies::plain ? filled().arrive() : filled().arrive_after_copies();
    ++next_;
    __syncwarp();
  }

 private:
  static constexpr int warp_bytes = warp::size * pack_bytes;
  static constexpr int piece = 4 * warp_bytes;

  __device__ bool in_bulk() const { return PhaseBarrier::has_bulk_copies && copies_ == Copies::bulk; }
  __device__ PhaseBarrier& filled() const { return control_.filled[next_ % Ring::max_chunks]; }

  __device__ bool oldest_is_in_the_way(int bytes) const {
    if (next_ - oldest_ == Ring::max_chunks) return true;
    const int oldest = __shfl_sync(warp::all_lanes, starts_, oldest_ % Ring::max_chunks);
    // The chunks in use run from the oldest's start to `end_`, and so wrap round if that start is further on.
    const bool wrap = oldest >= end_;
    if (start_ == end_) return wrap && oldest < end_ + bytes;
    return wrap || oldest < bytes;  // a chunk that goes to the front passes over all that lies behind
  }

  /// Calls `start(to, from, bytes)` for this warp's share of the bands. Bands with nothing between them are
  /// cut anew, into pieces of `size`.
  template <class Start>
  __device__ void for_each_piece(Bands bands, int size, Start start) const {
    const int total = bands.count * bands.bytes;
    if (bands.are_joined()) bands.pitch = bands.stride = bands.bytes = size;
    char* to = shared_at<char>(ring_.offset + start_ + bands.offset + warps_.index * bands.pitch);
    const char* from = bands.from + warps_.index * bands.stride;
#pragma unroll 1
    for (int left = total - warps_.index * bands.bytes; left > 0; left -= warps_.count * bands.bytes) {
      start(to, from, min(bands.bytes, left));
      to += warps_.count * bands.pitch;
      from += warps_.count * bands.stride;
    }
  }

  __device__ void copy_in_bulk(const Bands& bands) {
    if (!PhaseBarrier::is_elected()) return;
    const int total = bands.count * bands.bytes;
    filled().expect(total);
    // Two loops, since this one lane's instructions bound how fast short bands start.
    const auto start = [&](char* to, const char* from, int bytes) {
      filled().copy_in_bulk(to, from, bytes, policy);
    };
    if (pace == 0) return for_each_piece(bands, total, start);
    const int cycles = (bands.are_joined() ? min(2 * piece, total) : bands.bytes) * pace >> 10;
    for_each_piece(bands, 2 * piece, [&](char* to, const char* from, int bytes) {
      keep_pace(cycles);
      start(to, from, bytes);
    });
  }

  /// Waits until a copy is due, and makes the next one due so many `cycles` later.
  __device__ void keep_pace(unsigned cycles) {
    constexpr unsigned longest_wait = 1U << 16;
    constexpr unsigned most_to_make_up = 300;
    unsigned late = 0;
    do late = static_cast<unsigned>(clock64()) - due_;
    while (late > -longest_wait);
    due_ += late - (late < most_to_make_up ? late : most_to_make_up) + cycles;
  }

  /// For a lane, which takes a pack of every `warp_bytes`.
  __device__ static void start_piece(char* to, const char* from, int bytes) {
#pragma unroll
    for (int i = 0; i < piece; i += warp_bytes) {
      if (i < bytes) copy_async(to + i, from + i, true);
    }
  }

  /// The same for any length, and done on return.
  __device__ static void copy_through_registers(char* to, const char* from, int bytes) {
    constexpr int depth = 8;
#pragma unroll 1
    for (int first = 0; first < bytes; first += depth * warp_bytes) {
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
  Share warps_;
  unsigned oldest_;  // the first chunk that may still be in use
  unsigned next_;
  unsigned due_ = 0;  // by the clock
  int starts_ = 0;    // lane n has that of the chunk with entry n
  int start_ = 0;
  int end_ = 0;
};

/// A taking warp's end. All its lanes call `take` and then `release` for every chunk.
class RingTaker {
 public:
  /// It counts the chunks in `next`.
  __device__ RingTaker(const Ring& ring, Ring::Control& control, unsigned& next)
      : ring_(ring), control_(control), next_(next) {}

  /// Waits for the next chunk, and gives its offset in `shared_memory`.
  __device__ int take() const {
    Ring::await(control_.filled, next_);
    return ring_.offset + control_.starts[next_ % Ring::max_chunks];
  }

  __device__ void release() { control_.freed[next_++ % Ring::max_chunks].arrive(); }

 private:
  const Ring& ring_;
  Ring::Control& control_;
  unsigned& next_;
};

}  // namespace microgpt::detail
