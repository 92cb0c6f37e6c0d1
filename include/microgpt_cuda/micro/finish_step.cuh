#pragma once

#include "microgpt_cuda/micro/job.hpp"
#include "microgpt_cuda/warp/sampler.cuh"

namespace microgpt::detail {

/// Writes this step's logits to the job, if it asks for them. Called as `warp::for_each` is.
template <class Logits, class Size>
__device__ void record_logits(const Job& job, Cursor cursor, Logits logits, Size vocabulary) {
  if (job.logits == nullptr) return;
  float* row = cursor.logits_row(job, vocabulary);
  warp::for_each(vocabulary, [&](int token) { row[token] = logits[token]; });
}

/// The end of a step, for a whole warp: draws a token, writes the job's outputs, and moves `cursor` on.
template <class Size>
__device__ void finish_step(const Job& job, Cursor& cursor, const float* logits, Size vocabulary) {
  const int drawn = warp::sample(logits, vocabulary, job.sampling, cursor.draw(job));
  record_logits(job, cursor, logits, vocabulary);
  if (warp::lane() == 0) cursor.record(job, drawn);
  cursor.advance(job, drawn);
}

}  // namespace microgpt::detail
