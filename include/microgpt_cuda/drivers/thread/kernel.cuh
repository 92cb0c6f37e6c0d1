// The persistent kernel with the highest throughput: streams live in threads, and never talk to one another.
// A stream whose sample ends takes the block's next one at once, so no lane waits for a longer name.
//
// The lean build leaves out softmax's maximum (folded/bounds.hpp), squared ReLU, top-k and top-p, and logits,
// and needs its table in shared memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/drivers/job.hpp"
#include "microgpt_cuda/drivers/load_shared.cuh"
#include "microgpt_cuda/drivers/thread/forward.cuh"
#include "microgpt_cuda/drivers/thread/sampler.cuh"
#include "microgpt_cuda/warp/lanes.cuh"

namespace microgpt::detail::threaded {

/// Fetching a weight takes an issue slot, as using it does. More streams share that cost but need registers.
inline constexpr int streams_per_thread = 2;
inline constexpr int threads = 512;

template <class Shape>
struct ThreadMemory {
  int next_sample;
  Products<Shape> weights;
  KeyValue<Shape>
      table[Shape::context * Shape::vocabulary];  ///< last, since only the model's own are allocated

  static constexpr std::size_t bytes(int entries) {
    return offsetof(ThreadMemory, table) + sizeof(KeyValue<Shape>) * entries;
  }
};

/// The model in global memory.
template <class Shape>
struct TablesView {
  const Products<Shape>* weights;
  const Start<Shape>* starts;
  const KeyValue<Shape>* table;
  int shared_entries;  ///< all of `table`'s, or none on a GPU with too little shared memory for them
};

/// Draws each stream's token from `logit(stream, token)`. One run of Philox serves four tokens.
template <class Logit>
__device__ __forceinline__ void draw(Best (&best)[streams_per_thread],
                                     const Cursor (&cursors)[streams_per_thread], const Job& job,
                                     int vocabulary, Logit logit) {
#pragma unroll 1
  for (int group = 0; 4 * group < vocabulary; ++group) {
#pragma unroll
    for (int s = 0; s < streams_per_thread; ++s) {
      const NoiseBits bits(job.sampling.seed, cursors[s].draw(job), group);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        best[s].offer(4 * group + i, logit(s, 4 * group + i), job.sampling.temperature, bits);
    }
  }
}

/// From each stream's residual to its token.
template <Build Kind, class Shape>
__device__ __forceinline__ void finish(Best (&best)[streams_per_thread],
                                       const Cursor (&cursors)[streams_per_thread],
                                       const float (&x)[streams_per_thread][Shape::width],
                                       const Products<Shape>& weights, const Job& job, int vocabulary) {
  const auto logit = [&](int s, int token) {
    return dot<Shape::width>(x[s], weights.head[token], token < vocabulary ? 0 : -infinity);
  };
  if (Kind == Build::lean || (!job.sampling.filters() && job.logits == nullptr)) {
    return draw(best, cursors, job, vocabulary, logit);
  }
  constexpr int limit = round_up(Shape::vocabulary, 4);
  float rows[streams_per_thread][limit];
#pragma unroll
  for (int s = 0; s < streams_per_thread; ++s) {
#pragma unroll 1
    for (int token = 0; token < limit; ++token) {
      rows[s][token] = logit(s, token);
      if (job.logits != nullptr && token < vocabulary && !cursors[s].done(job)) {
        cursors[s].logits_row(job, vocabulary)[token] = rows[s][token];
      }
    }
    if (job.sampling.filters()) filter<limit>(rows[s], vocabulary, job.sampling);
  }
  draw(best, cursors, job, vocabulary, [&](int s, int token) { return rows[s][token]; });
}

/// The first of `count` things that go to block `block`, when the blocks share them evenly.
__device__ inline int first_of_block(int count, unsigned block) {
  return static_cast<int>(std::int64_t{count} * block / gridDim.x);
}

/// Does a whole job. Launch blocks of `threads` that hold its streams, with `ThreadMemory::bytes` each.
template <class Shape, Build Kind>
__global__ void __launch_bounds__(threads, 1)
    thread_kernel(const __grid_constant__ Projection<Shape> projection, TablesView<Shape> model,
                  KernelConfig config, Job job) {
  auto& memory = *shared_memory<ThreadMemory<Shape>>();
  const int first = first_of_block(job.samples, blockIdx.x);
  const int streams = first_of_block(job.streams, blockIdx.x + 1) - first_of_block(job.streams, blockIdx.x);
  job.samples = first_of_block(job.samples, blockIdx.x + 1);  // where this block's end
  if (threadIdx.x == 0) memory.next_sample = first + streams;
  load_shared(&memory.weights, model.weights);
  load_shared(memory.table, model.table, model.shared_entries);
  const KeyValue<Shape>* table = Kind == Build::lean || model.shared_entries > 0 ? memory.table : model.table;

  Cursor cursors[streams_per_thread];
  std::uint16_t histories[streams_per_thread][Shape::context];  // the table entries of the sample so far
#pragma unroll
  for (int s = 0; s < streams_per_thread; ++s) {
    const int stream = static_cast<int>(threadIdx.x) * streams_per_thread + s;
    cursors[s] = Cursor::at_start(job, stream < streams ? first + stream : job.samples);
  }
  // A warp stays together until its last stream is done, so that a weight is fetched once for all lanes.
  for (bool busy = true; __any_sync(warp::all_lanes, busy);) {
    float x[streams_per_thread][Shape::width];
    float attended[streams_per_thread][Shape::width];
#pragma unroll
    for (int s = 0; s < streams_per_thread; ++s) {
      const int position = cursors[s].position;
      const int entry = position * config.vocabulary + cursors[s].token;
      const Start<Shape> start = model.starts[entry];
      attend<Kind>(attended[s], start.query, table, entry, histories[s], position);
      histories[s][position] = static_cast<std::uint16_t>(entry);
#pragma unroll
      for (int i = 0; i < Shape::width; ++i) x[s][i] = start.residual[i];
    }
    __syncwarp();
    project(x, attended, projection, memory.weights,
            Kind == Build::lean ? Activation::relu : config.activation, config.norm_epsilon);
    Best best[streams_per_thread];
    finish<Kind>(best, cursors, x, memory.weights, job, config.vocabulary);

    busy = false;
#pragma unroll
    for (int s = 0; s < streams_per_thread; ++s) {
      if (cursors[s].done(job)) continue;
      cursors[s].record(job, best[s].token());
      cursors[s].advance(job, best[s].token(), [&] { return atomicAdd(&memory.next_sample, 1); });
      busy = true;
    }
  }
}

}  // namespace microgpt::detail::threaded
