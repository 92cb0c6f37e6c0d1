// Where each of the samples in flight stands. It lives in GPU memory, so every step's launches are the same.
#pragma once

#include "microgpt_cuda/backends/operators/kernels.cuh"
#include "microgpt_cuda/ops/projection.cuh"

namespace microgpt::detail::operators {

inline constexpr int max_batch = ops::max_projection_rows;

struct Batch {
  /// Of the token that the next pass feeds, and then of the one whose logits are sampled; -1 once a sample is
  /// done.
  int positions[max_batch];
  int ids[max_batch];  ///< at those positions
  Draw draws[max_batch];
  int drawn[max_batch];
  int last_positions[max_batch];  ///< where the token limit or the context ends the sample
  int* rows[max_batch];           ///< where its next token goes
};

struct EndTokens {
  const int* ids;
  int count;

  /// A failed draw ends a sample too.
  __device__ bool ends(int token) const {
    bool found = token == no_token;
    for (int i = 0; i < count; ++i) found = found || ids[i] == token;
    return found;
  }
};

template <class = void>
__global__ void mark_seen_kernel(std::uint8_t* seen, const int* ids, int count) {
  for (int i = block::thread(); i < count; i += block::threads()) seen[ids[i]] = 1;
}

/// For one warp: writes out each sample's new token and moves on to it. `running`, in pinned host memory,
/// gets the number of samples that go on.
template <class = void>
__global__ void advance_kernel(Batch* batch, int samples, EndTokens end_tokens, Penalty penalty,
                               int* running) {
  const int sample = warp::lane();
  release_and_await();
  bool goes_on = sample < samples && batch->positions[sample] >= 0;
  if (goes_on) {
    const int token = batch->drawn[sample];
    const int position = batch->positions[sample];
    *batch->rows[sample]++ = token;
    goes_on = position < batch->last_positions[sample] && !end_tokens.ends(token);
    batch->positions[sample] = batch->draws[sample].position = goes_on ? position + 1 : -1;
    if (goes_on) batch->ids[sample] = token;
    if (goes_on && penalty.seen.data != nullptr) penalty.seen.row(sample)[token] = 1;
  }
  const int count = warp::sum(goes_on ? 1 : 0);
  if (sample == 0) *running = count;
}

}  // namespace microgpt::detail::operators
