// One kernel for each operation: a few lines around the device function that does the work.
// Each is a template only so that two source files can include it and still link.
#pragma once

#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/micro/finish_step.cuh"
#include "microgpt_cuda/warp/attention.cuh"
#include "microgpt_cuda/warp/embed.cuh"
#include "microgpt_cuda/warp/matmul.cuh"
#include "microgpt_cuda/warp/rmsnorm.cuh"

namespace microgpt::detail::naive {

/// What one launch must tell the next. It lives in GPU memory, so every step's launches are the same.
struct Progress {
  Job job;
  Cursor cursor;
};

template <class = void>
__global__ void begin_kernel(Progress* progress, Job job) {
  *progress = {job, Cursor::at_start(job)};
}

template <class = void>
__global__ void embed_kernel(float* x, MatrixView<> tokens, MatrixView<> positions, const Cursor* cursor) {
  release_and_await();
  warp::embed(x, tokens.row(cursor->token), positions.row(cursor->position), tokens.columns);
}

template <class = void>
__global__ void rmsnorm_kernel(float* out, const float* x, int width, float epsilon) {
  release_and_await();
  warp::rmsnorm(out, x, width, epsilon);
}

/// Sixteen lanes read a row of up to 64 elements in one trip to L2, so a warp takes two rows at once.
inline constexpr int lanes_per_row = 16;
inline constexpr int rows_per_block = warp::size / lanes_per_row;

template <class Store>
__global__ void matmul_kernel(float* out, MatrixView<> matrix, const float* x, Store store) {
  release_and_await();
  const int first = static_cast<int>(blockIdx.x) * rows_per_block;
  const AtMost<rows_per_block> rows{min(rows_per_block, matrix.rows - first)};
  const MatrixView<const float, AtMost<rows_per_block>> mine{matrix.row(first), rows, matrix.columns,
                                                             matrix.stride};
  warp::matmul<lanes_per_row>(out + first, mine, x, store);
}

template <class = void>
__global__ void attention_kernel(float* out, const float* qkv, warp::KvCache<> cache, float* scores,
                                 const Cursor* cursor) {
  release_and_await();
  const int position = cursor->position;
  const int width = cache.heads * cache.head_size;
  warp::append(cache, position, qkv + width, qkv + 2 * width);
  warp::attention(out, qkv, cache, position + 1, scores);
}

/// `report` is pinned host memory that gets the new cursor too, or null.
template <class = void>
__global__ void finish_kernel(Progress* progress, const float* logits, int vocabulary, Cursor* report) {
  release_and_await();
  auto [job, cursor] = *progress;
  // A graph's steps may run past the job.
  if (!cursor.done(job)) finish_step(job, cursor, logits, vocabulary);
  __syncwarp();  // every lane has read the old cursor
  if (warp::lane() != 0) return;
  progress->cursor = cursor;
  if (report != nullptr) *report = cursor;
}

}  // namespace microgpt::detail::naive
