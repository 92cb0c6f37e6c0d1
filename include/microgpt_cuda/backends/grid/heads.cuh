// The queries, keys and values of this step, which an attention task takes straight from the mailbox.
#pragma once

#include "microgpt_cuda/backends/grid/tasks.cuh"
#include "microgpt_cuda/warp/rope.cuh"

namespace microgpt::detail::grid {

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
  __device__ T* query(int index) const { return head(keys_and_values() + index); }

  /// For the workers: waits for them, and applies any norms and RoPE. A barrier must follow. A task
  /// that has none of the fresh positions needs only its queries.
  __device__ void receive(const LayerAttention<T>& layer, bool has_fresh_positions) const {
    const int first = has_fresh_positions ? 0 : keys_and_values();
#pragma unroll 1
    for (int index = first + worker_warps - 1 - context_.warp; index < keys_and_values() + task_.queries;
         index += worker_warps)
      receive_one(layer, index);
  }

 private:
  /// A lane takes this many pairs of elements, each of which RoPE turns together or leaves alone.
  static constexpr int pairs = HeadSize<Size>::most_slices;

  __device__ int keys_and_values() const { return 2 * (task_.feed.earlier + 1); }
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
    if (index >= keys_and_values()) {
      const auto query = task_.query(shape_, index - keys_and_values());
      return {true, query.rows_back, query.head, layer.rope.pairs, layer.norms.query_gain};
    }
    const int rows_back = task_.feed.earlier - index / 2;
    const int key = shape_.heads + task_.kv_head;
    if (index % 2 == 0) return {false, rows_back, key, layer.rope.pairs, layer.norms.key_gain};
    return {false, rows_back, key + shape_.kv_heads, 0, nullptr};
  }

  /// For a warp. All that does not need the head is done while it is on its way.
  __device__ void receive_one(const LayerAttention<T>& layer, int index) const {
    const Source source = source_of(layer, index);
    const int turning = source.turning;
    const T* gain = source.gain;
    const RowMail<T> mail = context_.plan.mail.qkv;
    const int start = mail.start(task_.row - source.rows_back) + source.number * head_.size();
    const float epsilon = layer.norms.epsilon;

    const auto element = [&](int i) {
      const int pair = warp::lane() + i / 2 * warp::size;
      return pair < turning ? pair + i % 2 * turning : 2 * pair + i % 2;
    };
    int elements[2 * pairs];
    float gains[2 * pairs];
    float2 turns[pairs];
#pragma unroll
    for (int i = 0; i < 2 * pairs; ++i) {
      const int pair = warp::lane() + i / 2 * warp::size;
      elements[i] = head_.has(element(i)) ? element(i) : -1;
      gains[i] = gain != nullptr && head_.has(element(i)) ? to_float(gain[element(i)]) : 1;
      turns[i / 2] =
          pair < turning ? float2{layer.rope.amplitude, layer.rope.frequencies[pair]} : float2{1, 0};
    }
#pragma unroll
    for (float2& turn : turns) {
      if (turning > 0)
        turn = warp::turn({turn.x, 0}, static_cast<float>(task_.feed.position - source.rows_back) * turn.y);
      turn = {computed_now(turn.x), computed_now(turn.y)};
    }

    T received[2 * pairs];
    mail.box().from(start).gather(received, elements, context_.round, context_.watch);
    float x[2 * pairs];
#pragma unroll
    for (int i = 0; i < 2 * pairs; ++i) x[i] = to_float(received[i]);
    if (gain != nullptr) normalize(x, gains, epsilon);
#pragma unroll
    for (int i = 0; i < 2 * pairs; i += 2) {
      if (!head_.has(element(i) & -8)) continue;
      const auto place = [&](int j) {
        return source.is_query ? PageAttention<T>::query_place(element(j)) : element(j);
      };
      const float2 turn = turns[i / 2];
      head(index)[place(i)] = from_float<T>(fmaf(x[i], turn.x, -x[i + 1] * turn.y));
      head(index)[place(i + 1)] = from_float<T>(fmaf(x[i + 1], turn.x, x[i] * turn.y));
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
