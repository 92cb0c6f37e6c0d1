// The queries, keys and values of this step, which an attention task takes straight from the mailbox.
#pragma once

#include "microgpt_cuda/backends/grid/block.cuh"
#include "microgpt_cuda/warp/rope.cuh"

namespace microgpt::detail::grid {

/// Some queries of one row that share a KV head, over every `split.count`th of the row's pages.
struct AttentionTask {
  int row;
  Feed feed;
  int bundle;  ///< its number among the row's sets of queries
  int kv_head;
  int first_head;
  int queries;
  Share split;

  /// The positions from here on are made in this step, and so are not in the KV cache yet.
  __device__ int first_fresh() const { return feed.position - feed.earlier; }
};

/// The size of a head. The usual sizes are compiled in, which turns most addresses into constants and most
/// checks into nothing. A `Size` of 0 stands for any other.
template <int Size>
struct HeadSize {
  static constexpr int slice = 64;
  static constexpr int most_slices = Size > 0 ? Size / slice : 4;

  const AttentionShape& shape;

  __device__ int size() const { return Size > 0 ? Size : shape.head_size; }
  __device__ int log2_slices() const { return Size > 0 ? most_slices / 2 : shape.log2_slices; }
  __device__ int slices() const { return 1 << log2_slices(); }
  __device__ int teams() const { return worker_warps >> log2_slices(); }
  /// `element` is in one of the slices.
  __device__ bool has(int element) const { return Size > 0 || element < shape.head_size; }
};

/// In shared memory, padded with zeros: the key and the value of each of the task's fresh positions, and then
/// its queries.
template <class T, int Size>
class FreshHeads {
 public:
  __device__ FreshHeads(Context<T>& context, const AttentionTask& task)
      : context_(context),
        shape_(context.plan.attention),
        head_{shape_},
        task_(task),
        heads_(context.job.layout.template input_row<T>(0)) {}

  __device__ int stride() const { return padded(head_.size()); }
  __device__ T* key(int position) const { return head(2 * (position - task_.first_fresh())); }
  __device__ T* query(int index) const { return head(cached_heads() + index); }

  /// For the workers: waits for them, and applies any norms and RoPE. A barrier must follow.
  __device__ void receive(const LayerAttention<T>& layer) const {
#pragma unroll 1
    for (int index = worker_warps - 1 - warp::index(); index < cached_heads() + task_.queries;
         index += worker_warps)
      receive(layer, index);
  }

 private:
  /// A lane takes this many pairs of elements, each of which RoPE turns together or leaves alone.
  static constexpr int pairs = HeadSize<Size>::most_slices;

  __device__ int cached_heads() const { return 2 * (task_.feed.earlier + 1); }
  __device__ T* head(int index) const { return heads_ + index * stride(); }

  /// Where one of the heads comes from, and what is done to it.
  struct Source {
    bool is_query;
    int rows_back;  ///< from the task's row
    int number;     ///< among a row's queries, keys and values
    int turning;    ///< pairs
    const T* gain;  ///< or null for no norm
  };

  __device__ Source source_of(const LayerAttention<T>& layer, int index) const {
    if (index >= cached_heads())
      return {true, 0, task_.first_head + index - cached_heads(), layer.rope.pairs, layer.norms.query_gain};
    const int rows_back = task_.feed.earlier - index / 2;
    const int key = shape_.heads + task_.kv_head;
    if (index % 2 == 0) return {false, rows_back, key, layer.rope.pairs, layer.norms.key_gain};
    return {false, rows_back, key + shape_.kv_heads, 0, nullptr};
  }

  /// For a warp. All that does not need the head is done while it is on its way.
  __device__ void receive(const LayerAttention<T>& layer, int index) const {
    const auto [is_query, rows_back, number, turning, gain] = source_of(layer, index);
    const RowMail<T> mail = context_.plan.mail.qkv;
    const int start = (task_.row - rows_back) * mail.stride + number * head_.size();
    const float epsilon = layer.norms.epsilon;

    int indices[2 * pairs];
    int places[2 * pairs];
    float gains[2 * pairs];
    float2 turns[pairs];
#pragma unroll
    for (int i = 0; i < 2 * pairs; ++i) {
      const int pair = warp::lane() + i / 2 * warp::size;
      const int element = pair < turning ? pair + i % 2 * turning : 2 * pair + i % 2;
      indices[i] = head_.has(element) ? start + element : -1;
      places[i] = computed_now(is_query ? PageAttention<T>::query_place(element) : element);
      gains[i] = gain != nullptr && head_.has(element) ? to_float(gain[element]) : 1;
      turns[i / 2] =
          pair < turning ? float2{layer.rope.amplitude, layer.rope.frequencies[pair]} : float2{1, 0};
    }
#pragma unroll
    for (float2& turn : turns) {
      if (turning > 0)
        turn = warp::turn({turn.x, 0}, static_cast<float>(task_.feed.position - rows_back) * turn.y);
      turn = {computed_now(turn.x), computed_now(turn.y)};
    }

    T received[2 * pairs];
    mail.box().gather(received, indices, context_.round, context_.watch);
    float x[2 * pairs];
#pragma unroll
    for (int i = 0; i < 2 * pairs; ++i) x[i] = to_float(received[i]);
    if (gain != nullptr) normalize(x, gains, epsilon);
#pragma unroll
    for (int i = 0; i < 2 * pairs; i += 2) {
      if (!head_.has(places[i] & -8)) continue;
      const float2 turn = turns[i / 2];
      head(index)[places[i]] = from_float<T>(fmaf(x[i], turn.x, -x[i + 1] * turn.y));
      head(index)[places[i + 1]] = from_float<T>(fmaf(x[i + 1], turn.x, x[i] * turn.y));
    }
  }

  __device__ void normalize(float (&x)[2 * pairs], const float (&gains)[2 * pairs], float epsilon) const {
    float squares = 0;
#pragma unroll
    for (const float element : x) squares = fmaf(element, element, squares);
    const float scale =
        fast_rsqrt(fmaf(warp::sum(squares), fast_reciprocal(static_cast<float>(head_.size())), epsilon));
#pragma unroll
    for (int i = 0; i < 2 * pairs; ++i) x[i] = rounded_to<T>(x[i] * scale * gains[i]);  // as the operators do
  }

  Context<T>& context_;
  const AttentionShape& shape_;
  HeadSize<Size> head_;
  const AttentionTask& task_;
  T* heads_;
};

}  // namespace microgpt::detail::grid
