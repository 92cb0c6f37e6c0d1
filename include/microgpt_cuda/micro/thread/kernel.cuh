// The persistent kernel with the highest throughput: streams live in threads, and never talk to one another.
// A stream whose sample ends takes the block's next one at once, so no lane waits for a longer name.
//
// The lean build leaves out softmax's maximum (folded/bounds.hpp), squared ReLU, top-k, top-p and min-p, and
// logits, and needs its keys and values in shared memory.
#pragma once

#include <cstdint>

#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/micro/job.hpp"
#include "microgpt_cuda/micro/load_shared.cuh"
#include "microgpt_cuda/micro/thread/draw.cuh"
#include "microgpt_cuda/micro/thread/forward.cuh"
#include "microgpt_cuda/warp/lanes.cuh"

namespace microgpt::detail::threaded {

/// Fetching a weight takes an issue slot, as using it does. More streams share that cost but need registers.
template <class Shape>
inline constexpr int streams_per_thread = Shape::width <= 16 ? 3 : 2;
inline constexpr int threads = 384;  // which leaves each 168 registers

/// A block's shared memory. The tables that fit come after it.
template <class Shape>
struct ThreadMemory {
  int next_sample;
  Mlp<Shape> mlp;
};

/// A table with an entry for each position and token.
template <class Entry>
struct TableView {
  const Entry* entries;  ///< in global memory, until `share`
  int shared_entries;    ///< all of them, or none on a GPU with too little shared memory

  /// Moves to a copy of the shared entries in `room`, and returns where it ends. The whole block calls it.
  __device__ void* share(void* room) {
    auto* copy = static_cast<Entry*>(room);
    load_shared(copy, entries, shared_entries);
    if (shared_entries > 0) entries = copy;
    return copy + shared_entries;
  }
};

/// The rest of the model, beside the Constants.
template <class Shape>
struct ModelView {
  const Mlp<Shape>* mlp;
  TableView<KeyValue<Shape>> key_values;
  TableView<Start<Shape>> starts;
};

/// The first of `count` things that go to block `block`, when the blocks share them evenly.
__device__ inline int first_of_block(int count, unsigned block) {
  return static_cast<int>(std::int64_t{count} * block / gridDim.x);
}

/// Does a whole job. Launch blocks of `threads` that hold its streams, with shared memory for a ThreadMemory
/// and the tables' shared entries.
template <class Shape, Build Kind>
__global__ void __launch_bounds__(threads, 1)
    thread_kernel(const __grid_constant__ Constants<Shape> constants, ModelView<Shape> model,
                  KernelConfig config, Job job) {
  constexpr int own_streams = streams_per_thread<Shape>;
  auto& memory = *shared_memory<ThreadMemory<Shape>>();
  const int first = first_of_block(job.samples, blockIdx.x);
  const int streams = first_of_block(job.streams, blockIdx.x + 1) - first_of_block(job.streams, blockIdx.x);
  job.samples = first_of_block(job.samples, blockIdx.x + 1);  // where this block's end
  if (threadIdx.x == 0) memory.next_sample = first + streams;
  load_shared(&memory.mlp, model.mlp);
  void* room = &memory + 1;
  void* rest_of_room = model.key_values.share(room);
  model.starts.share(rest_of_room);
  // Loads are faster where the compiler knows that they are from shared memory.
  const auto* table =
      Kind == Build::lean ? static_cast<const KeyValue<Shape>*>(room) : model.key_values.entries;

  Cursor cursors[own_streams];
  std::uint16_t histories[own_streams][Shape::context];  // the table entries of the sample so far
#pragma unroll
  for (int s = 0; s < own_streams; ++s) {
    const int stream = static_cast<int>(threadIdx.x) * own_streams + s;
    cursors[s] = Cursor::at_start(job, stream < streams ? first + stream : job.samples);
  }
  // A warp stays together until its last stream is done, so that a weight is fetched once for all lanes.
  for (bool busy = true; __any_sync(warp::all_lanes, busy);) {
    const auto entry = [&](int s) { return cursors[s].position * config.vocabulary + cursors[s].token; };
    float attended[own_streams][Shape::width];
#pragma unroll
    for (int s = 0; s < own_streams; ++s) {
      const Start<Shape> start = model.starts.entries[entry(s)];
      attend<Kind>(attended[s], start, table, entry(s), histories[s], cursors[s].position);
      histories[s][cursors[s].position] = static_cast<std::uint16_t>(entry(s));
    }
    __syncwarp();
    float x[own_streams][Shape::width];  // read only now, to leave attention the registers
#pragma unroll
    for (int s = 0; s < own_streams; ++s) {
      const Start<Shape> start = model.starts.entries[entry(s)];  // a copy is read 16 bytes at a time
#pragma unroll
      for (int i = 0; i < Shape::width; ++i) x[s][i] = start.residual[i];
    }
    const bool squared = Kind == Build::general && config.activation == Activation::relu2;
    project(x, attended, constants, memory.mlp, squared, config.norm_epsilon);
    Best best[own_streams];
    finish<Kind>(best, cursors, x, constants, job, config.vocabulary);

    busy = false;
#pragma unroll
    for (int s = 0; s < own_streams; ++s) {
      if (cursors[s].done(job)) continue;
      cursors[s].record(job, best[s].token());
      cursors[s].advance(job, best[s].token(), [&] { return atomicAdd(&memory.next_sample, 1); });
      busy = true;
    }
  }
}

}  // namespace microgpt::detail::threaded
