// The head and the draw, for a thread's streams. Logits are made and scored a group at a time, so that a row
// is kept whole only for top-k, top-p or the caller.
#pragma once

#include "microgpt_cuda/micro/job.hpp"
#include "microgpt_cuda/micro/thread/forward.cuh"
#include "microgpt_cuda/micro/thread/sampler.cuh"

namespace microgpt::detail::threaded {

/// Draws each stream's token. `make_logits(logits, group)` fills in [Streams, group_size] of them.
template <int Streams, class MakeLogits>
__device__ __forceinline__ void draw(Best (&best)[Streams], const Cursor (&cursors)[Streams], const Job& job,
                                     int vocabulary, MakeLogits make_logits) {
  static_assert(group_size == 4, "a run of Philox serves four tokens");
#pragma unroll 1
  for (int group = 0; group_size * group < vocabulary; ++group) {
    float logits[Streams][group_size];
    make_logits(logits, group);
#pragma unroll
    for (int s = 0; s < Streams; ++s) {
      const NoiseBits bits(job.sampling.seed, cursors[s].draw(job), group);
#pragma unroll
      for (int i = 0; i < group_size; ++i)
        best[s].offer(group_size * group + i, logits[s][i], job.sampling.temperature, bits);
    }
  }
}

/// Calls `visit(stream, i)` for each logit of a group.
template <int Streams, class Visit>
__device__ __forceinline__ void for_each_logit(Visit visit) {
#pragma unroll
  for (int index = 0; index < Streams * group_size; ++index) visit(index / group_size, index % group_size);
}

/// From each stream's residual to its token.
template <Build Kind, int Streams, class Shape>
__device__ __forceinline__ void finish(Best (&best)[Streams], const Cursor (&cursors)[Streams],
                                       const float (&x)[Streams][Shape::width],
                                       const Constants<Shape>& constants, const Job& job, int vocabulary) {
  using Group = float[Streams][group_size];
  const auto head = [&](Group& logits, int group) {
    for_each_logit<Streams>([&](int s, int i) { logits[s][i] = constants.head[group].mask[i]; });
    add_products(logits, x, constants.head[group].weights);
  };
  if (Kind == Build::lean || (!job.sampling.filters() && job.logits == nullptr)) {
    return draw(best, cursors, job, vocabulary, head);
  }
  constexpr int limit = round_up(Shape::vocabulary, group_size);
  float rows[Streams][limit];
#pragma unroll 1
  for (int group = 0; group < limit / group_size; ++group) {
    Group logits;
    head(logits, group);
    for_each_logit<Streams>([&](int s, int i) { rows[s][group_size * group + i] = logits[s][i]; });
  }
#pragma unroll
  for (int s = 0; s < Streams; ++s) {
    if (job.logits != nullptr && !cursors[s].done(job)) {
#pragma unroll 1
      for (int token = 0; token < vocabulary; ++token)
        cursors[s].logits_row(job, vocabulary)[token] = rows[s][token];
    }
    if (job.sampling.filters()) filter<limit>(rows[s], vocabulary, job.sampling);
  }
  draw(best, cursors, job, vocabulary, [&](Group& logits, int group) {
    for_each_logit<Streams>([&](int s, int i) { logits[s][i] = rows[s][group_size * group + i]; });
  });
}

}  // namespace microgpt::detail::threaded
