// Waiting for a vector of every row. A warp takes a segment at a time, which is a run for each of its lanes.
#pragma once

#include "microgpt_cuda/backends/grid/block.cuh"

namespace microgpt::detail::grid {

/// One of the segments that a step's vectors have, row after row, and this lane's run in it.
template <class T>
struct Segment {
  int number;
  int row;
  int place;  ///< in that row
  int run;    ///< where this lane's starts in the segment

  template <class Shape>
  __device__ Segment(int number, const Shape& shape, int lane)
      : number(number),
        row(shape.by_segments.quotient(number)),
        place(number - row * shape.segments),
        run(lane * Mailbox<T>::run) {}

  __device__ int in_row() const { return place * segment_size<T> + run; }
  __device__ int in_all_rows() const { return number * segment_size<T> + run; }
};

/// All the workers but the last, which has just finished the first row's outputs and so comes late.
inline constexpr int collecting_warps = worker_warps - 1;

/// For a warp: waits for `Count` of its segments at once, from number `first` on.
template <int Count, class T, class Box, class Use>
__device__ void collect_some(Context<T>& context, int first, const RowMail<T>& mail, Box box, unsigned posted,
                             Use use) {
  const auto segment = [&](int i) { return Segment<T>(first + i * collecting_warps, mail, context.lane); };
  const auto exists = [&](int i) { return i == 0 || segment(i).row < context.rows; };
  const auto is_posted = [&](int i) { return exists(i) && segment(i).in_row() < mail.size; };
  typename Box::Run runs[Count];
  box.gather(runs, computed_now(segment(0).in_all_rows()), collecting_warps * segment_size<T>, is_posted,
             posted, context.watch);
  if (Count > 3) first = agreed(first);  // so that the places are worked out again, and not kept in registers
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (!exists(i)) break;
    use(segment(i), runs[i]);
  }
}

/// For the workers: waits for every row's vector in `box`, which is `mail`'s and was posted in round
/// `posted`. Whole warps call `use(segment, run)`, with zeros past a row's end. No barrier.
///
/// A warp polls only its first few segments, so as not to crowd the L2 cache. The others are then likely to
/// be there, and it takes `Depth` at a time.
template <int Polled, int Depth, class T, class Box, class Use>
__device__ void collect(Context<T>& context, const RowMail<T>& mail, Box box, unsigned posted, Use use) {
  const int end = context.rows * mail.segments;
  if (context.warp >= min(end, collecting_warps)) return;
  collect_some<Polled>(context, context.warp, mail, box, posted, use);
#pragma unroll 1
  for (int first = context.warp + Polled * collecting_warps; first < end; first += Depth * collecting_warps)
    collect_some<Depth>(context, first, mail, box, posted, use);
}

}  // namespace microgpt::detail::grid
