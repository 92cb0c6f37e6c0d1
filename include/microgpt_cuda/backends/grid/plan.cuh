// All that the grid kernel is told: the model, how it is cut up, and where things lie.
#pragma once

#include <cstddef>
#include <cstdint>

#include "microgpt_cuda/backends/grid/cut.hpp"
#include "microgpt_cuda/backends/grid/options.hpp"
#include "microgpt_cuda/backends/grid/steps.cuh"
#include "microgpt_cuda/backends/grid/timers.hpp"
#include "microgpt_cuda/backends/operators/kernels.cuh"
#include "microgpt_cuda/backends/operators/weights.cuh"
#include "microgpt_cuda/block/ring.cuh"
#include "microgpt_cuda/block/sampler.cuh"
#include "microgpt_cuda/grid/mailbox.cuh"
#include "microgpt_cuda/warp/attention_parts.cuh"

namespace microgpt::detail::grid {

using microgpt::grid::Mailbox;
using microgpt::grid::Watch;

/// A layer's matrices in the order that they are used, and then the head.
enum Which { qkv, attention_output, mlp_up, mlp_down, head, matrices };

/// Whether a product is added to the residual stream.
MICROGPT_HOST_DEVICE constexpr bool is_update(Which which) {
  return which == attention_output || which == mlp_down;
}

/// The most blocks that share one head's attention.
inline constexpr int most_splits = block_warps;

template <class T>
struct Mailboxes {
  /// Of a layer's four products. Those of attention_output and mlp_down are updates of the residual stream,
  /// and end with a zero from each block that has no row of them. So every block both posts and collects
  /// twice in each layer, which is what lets all the mailboxes be reused.
  Mailbox<T> outputs[head];
  Mailbox<float> parts;  ///< [heads, most_splits, a part of attention]
  Mailbox<T> attended;
  Mailbox<int> ends[2];  ///< of the head and of a survey: [blocks + 1, 2]
};

/// What a warp does in every chunk of a product.
struct alignas(16) Assignment {
  int first, second;  ///< where in a slot its two rows lie, or its 4-bit band and that band's groups
  int sharer;         ///< which share of the inputs it takes, or -1 for none
  int partial_sum;    ///< where its first goes
};

/// The start of a block's shared memory.
struct Header {
  Ring::Barriers ring;
  alignas(16) float partial_sums[2][2 * most_chunk_outputs];  // in turn, since a chunk is finished while the
                                                              // next is multiplied
  block::SamplerScratch sampler;
  Assignment assignments[matrices][block_warps];
  alignas(16) float2 moments[block_warps];  // from here on, all starts as zeros
  alignas(16) char zeros[pack_bytes];
  long long cycles[Timer::count];
};

/// Where the rest lies, in bytes.
struct SharedLayout {
  int residual, gain, bias, input, head, frequencies, parts;
  Ring::Place ring;

  int total() const { return ring.offset + ring.slots * ring.slot_bytes; }
};

/// What the host reads and writes while a launch runs, in pinned memory.
struct Signals {
  int cancelled;
  int timed_out;
};

template <class T>
struct Plan {
  int layers, width, heads, kv_heads, head_size;
  int group;  ///< the query heads for each KV head
  int blocks_per_head;
  int log2_lanes;  ///< that share a position of the cache
  int log2_turn;   ///< the positions that a warp takes at a time
  float inverse_width;
  Activation activation;
  float score_scale;
  bool scale_scores_by_layer;

  operators::Embedding<T> embed;
  Rope rope;
  std::ptrdiff_t layer_bytes;  ///< from each of a layer's tensors to the next layer's
  Norm<T> norms[3];            ///< the first layer's two, and the final one
  operators::Product<T> products[matrices];
  Cut cuts[matrices];
  int layer_blocks;  ///< that have rows of any of a layer's matrices
  int posted[head];  ///< the values in each product's mailbox

  EndTokens end_tokens;

  SharedLayout shared;
  Mailboxes<T> mail;
  microgpt::grid::Alarm* alarm;
  long long patience;
  block::RowSummary* surveys;  ///< one for each block
  volatile Signals* signals;
  long long* cycles;  ///< for the timers
  Delay delay;

  /// The tensor of `layer` whose first layer's is at `first`, which may be null.
  template <class Element>
  __device__ const Element* of_layer(const Element* first, int layer) const {
    return first == nullptr
               ? nullptr
               : reinterpret_cast<const Element*>(reinterpret_cast<const char*>(first) + layer * layer_bytes);
  }
};

template <class Element>
__device__ Element* shared_at(int offset) {
  return reinterpret_cast<Element*>(shared_memory<char>() + offset);
}

__device__ inline Header& header() { return *shared_memory<Header>(); }
__device__ inline int this_block() { return static_cast<int>(blockIdx.x); }
__device__ inline int blocks() { return static_cast<int>(gridDim.x); }

// Between two stages the warps have different things to wait for, and so wait at the same time: the first
// poll, the next load a norm's weights, one posts zeros, one fills the ring, and the last finish the outputs.
inline constexpr int polling_threads = block_threads / 2;
inline constexpr int padding_warp = block_warps - 4;
inline constexpr int filling_thread = block_threads - 2 * warp::size;

__device__ inline int from_last() { return block_threads - 1 - block::thread(); }
__device__ inline int before_padder() {
  return (padding_warp * warp::size - 1 - block::thread()) & (block_threads - 1);
}

}  // namespace microgpt::detail::grid
