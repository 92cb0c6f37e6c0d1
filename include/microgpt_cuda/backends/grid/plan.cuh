// What the grid kernel knows of a model: a list of stages, and where things lie.
#pragma once

#include <cstddef>
#include <cstdint>

#include "microgpt_cuda/backends/grid/crews.hpp"
#include "microgpt_cuda/backends/grid/options.hpp"
#include "microgpt_cuda/backends/operators/weights.cuh"
#include "microgpt_cuda/block/sampler.cuh"
#include "microgpt_cuda/core/copy_intrinsics.hpp"
#include "microgpt_cuda/grid/mailbox.cuh"
#include "microgpt_cuda/runtime/prefix_index.hpp"
#include "microgpt_cuda/warp/page_attention.cuh"

namespace microgpt::detail::grid {

using microgpt::grid::Mailbox;
using microgpt::grid::Watch;
using operators::padded;

/// Whether a product is added to the residual stream. The others are of the stream's norm.
MICROGPT_HOST_DEVICE constexpr bool is_update(Which which) {
  return which == attention_output || which == mlp_down;
}

/// The elements that one load of a warp brings from a mailbox.
template <class T>
inline constexpr int segment_size = warp::size * Mailbox<T>::run;

/// A norm adds up the moments of this many segments at a time.
inline constexpr int moments_in_batch = 8;

/// An update of the residual stream may outgrow f16, and its rounding would be the logits' largest error. So
/// it travels as most of a float, in a word of the same size as the other values'. That leaves fewer bits for
/// its round, and so its rounds are the steps, where the others' are the layers.
inline constexpr int update_bits = 22;
template <class T>
using UpdateBox = Mailbox<float, sizeof(T) == 2 ? update_bits : 32>;

/// A vector for each row of a step, on its way between blocks. Each takes whole segments, and zeros are
/// posted to the end of its last run.
template <class T>
struct RowMail {
  void* words = nullptr;
  int size = 0;  ///< or 0 where there is no such vector
  int segments = 0;
  Divisor by_segments;

  __device__ Mailbox<T> box() const { return Mailbox<T>(words); }
  __device__ UpdateBox<T> updates() const { return UpdateBox<T>(words); }
  __device__ int start(int row) const { return row * segments * segment_size<T>; }

  /// For any one thread.
  __device__ void post(int row, int index, float value, unsigned round) const {
    box().post(start(row) + index, from_float<T>(value), round);
  }
};

/// Any kind of norm, in a form that takes no branch.
template <class T>
struct Normalizer {
  const T* gain = nullptr;
  const T* bias = nullptr;
  float mean_share = 0;    ///< one over the width, or 0 where the mean stays in
  float square_share = 0;  ///< the same, or 0 and an epsilon of 1 where the scale stays
  float epsilon = 1;
};

/// What differs between the layers' attention.
template <class T>
struct LayerAttention {
  Rope rope;
  ops::HeadNorms<T> norms;
  float score_scale = 1;
  int window = 0;      ///< the most positions that a token sees
  int last_block = 0;  ///< the tasks are dealt from this one down
};

/// One product, and what leads up to it.
template <class T>
struct alignas(16) Stage {
  Which which = qkv;
  int layer = 0;
  const Stage* next = nullptr;  ///< in global memory

  /// The input. Before `qkv`, `mlp_up` and `head` it is an update of the residual stream, with these four:
  RowMail<T> from;
  Normalizer<T> update_norm;
  Normalizer<T> norm;
  bool normed_update = false;
  bool parallel = false;  ///< whether `norm` takes the stream as it was before the update
  /// Before `attention_output`.
  LayerAttention<T> attention;

  Cut cut;
  const char* weights = nullptr;
  const char* scales = nullptr;
  const T* bias = nullptr;
  RowMail<T> to;
};

/// How attention is shared out. A task is some queries of one KV head, over some of their pages. A team of
/// warps takes a page, each warp a slice of the head.
struct AttentionShape {
  int heads, kv_heads, head_size;
  int log2_slices;
  int teams;
  int queries;       ///< of a row, in a task
  int tasks_per_kv;  ///< 1 unless a KV head has more queries than a task takes
  int group;         ///< the queries of a KV head
  int most_splits;   ///< the tasks that may share a row's pages
  Divisor by_span, by_queries, by_bundles, by_tasks_per_kv;

  MICROGPT_HOST_DEVICE int bundles() const { return kv_heads * tasks_per_kv; }
  MICROGPT_HOST_DEVICE int slices() const { return 1 << log2_slices; }
  /// A piece is one slice of one query's result.
  MICROGPT_HOST_DEVICE int pieces_per_row() const { return queries << log2_slices; }
};

struct ResidualShape {
  int width;
  int segments;
  Divisor by_segments;
  int moments;  ///< its segments, in whole batches
};

template <class T>
struct Embeddings {
  operators::Product<T> tokens;
  MatrixView<const T> positions;  ///< or null
  float scale;
  bool normed;
  Normalizer<T> norm;
};

/// The scheduler decides where a sample ends. The kernel only saves the steps that it would make before it
/// hears of a failed draw or of one of the first few end tokens.
struct EndTokens {
  static constexpr int room = 4;

  int ids[room];  ///< padded with `no_token`

  __device__ bool contain(int token) const {
    bool found = token == no_token;
#pragma unroll
    for (const int id : ids) found = found || id == token;
    return found;
  }
};

/// What the host reads and writes while a launch runs, in pinned memory.
struct Signals {
  int cancelled;
  int timed_out;
};

/// The mailboxes that belong to no one stage.
///
/// No word is posted again before its readers have it. Within a layer, whoever reads the queries, the parts,
/// the attention or the hidden units then posts something that the next layer needs. An update is read by
/// blocks that may post nothing, so each layer has its own mailboxes for those. Between steps, every block
/// reports to the conductor, and waits for its answer.
template <class T>
struct Mailboxes {
  RowMail<T> qkv;
  Mailbox<float> parts;   ///< [bundles, rows, pieces, splits, a part of attention]
  Mailbox<int> ranks;     ///< [rows, blocks, 2]: each block's best token
  Mailbox<int> surveyed;  ///< [rows, blocks, 2]: only that a survey is there
  Mailbox<int> decided;   ///< [rows]: the tokens that top-k, top-p or min-p had a part in
  Mailbox<int> next_step;
};

template <class T>
struct Plan {
  const Stage<T>* stages;  ///< four for each layer, and the head
  int stage_count;
  ResidualShape residual;
  int vocabulary;
  Activation activation;
  LogitRule logit_rule;
  Embeddings<T> embeddings;
  AttentionShape attention;
  EndTokens end_tokens;

  Mailboxes<T> mail;
  block::RowSummary* surveys;  ///< [rows, survey_shares]
  int survey_shares;
  microgpt::grid::Alarm* alarm;
  long long patience;
  volatile Signals* signals;
  long long* cycles;  ///< for the timers

  bool has_ragged_mail;  ///< whether any vector ends inside a run
  Copies copies;
  int paces[max_step_rows];    ///< of the ring for the layers' weights, by the rows in the step
  float cached_share_of_head;  ///< which stays in the L2 cache from step to step
  Delay delay;
};

}  // namespace microgpt::detail::grid
