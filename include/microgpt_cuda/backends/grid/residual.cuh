// The residual stream. Every block keeps its own copy and repeats every norm, which saves a hand-over.
#pragma once

#include "microgpt_cuda/backends/grid/collect.cuh"

namespace microgpt::detail::grid {

template <class T>
__device__ __noinline__ void add_update(int place, int rows);

/// For the workers. A row is padded with zeros to whole segments.
template <class T>
class Residual {
 public:
  __device__ explicit Residual(Context<T>& context)
      : context_(context),
        shape_(context.plan.residual),
        layout_(context.job.layout),
        first_(context.warp, shape_, context.lane) {}

  /// Starts a step, and leaves the moments of the stream. A barrier must follow.
  __device__ void embed() const {
    const Embeddings<T>& embeddings = context_.plan.embeddings;
    const int target = embeddings.normed ? update : stream;
    if (embeddings.normed && fetches()) fetch_weights(embeddings.norm, update);
    for_each_segment([&](const Segment<T>& segment) {
      if (embeddings.normed) floats(stream, segment) = {};
      keep(target, segment, embedding(context_.feed(segment.row), segment.in_row()));
    });
    await_fetches();
    if (embeddings.normed) add_normalized_update(embeddings.norm);
  }

  /// Starts copying the weights of the stage's norms to shared memory.
  __device__ void fetch_norms(const Stage<T>& stage) const {
    if (!fetches()) return;
    const bool normed = stage.normed_update;
    fetch_weights(stage.norm, stream);
    if (normed) fetch_weights(stage.update_norm, update);
  }

  /// They are there after the next barrier, and so is the next stage.
  __device__ void await_fetches() const {
    if (fetches()) await_copies();
  }

  /// Waits for the stage's update, if it has one, and adds it. A barrier must follow.
  __device__ void add(const Stage<T>& stage) const {
    const bool normed = stage.normed_update;
    const Normalizer<T> norm = stage.update_norm;
    const int target = normed ? update : stream;
    const RowMail<T> mail = stage.from;
    collect<2, 4>(context_, mail, mail.updates(), context_.header().step_number,
                  [&](const Segment<T>& segment, Floats x) {
                    const Floats old = floats(stream, segment);
                    const float kept = normed ? 0 : 1;  // with no branch, since that would double the code
#pragma unroll
                    for (int i = 0; i < run; ++i) x.values[i] = fmaf(kept, old.values[i], x.values[i]);
                    keep(target, segment, x);
                  });
    if (normed) add_normalized_update(norm);
  }

  /// The same, and the block's input becomes the norm of the sum. Ends with a barrier.
  __device__ void add_and_normalize(const Stage<T>& stage) const {
    const Normalizer<T> norm = stage.norm;
    const bool parallel = stage.parallel;
    await_fetches();
    if (!parallel) add(stage);
    meet();
    for_each_segment([&](const Segment<T>& segment) {
      const Floats x = normalized(norm, stream, segment);
      T* input = layout_.input_row<T>(segment.row) + segment.in_row();
      if constexpr (sizeof(T) == 2) {
        *reinterpret_cast<uint2*>(input) = {rounded_pair<T>(x.values[0], x.values[1]),
                                            rounded_pair<T>(x.values[2], x.values[3])};
      } else {
        *reinterpret_cast<Floats*>(input) = x;
      }
    });
    meet();
    if (parallel) add_update<T>(mlp_up, context_.rows);
  }

 private:
  using Run = typename Mailbox<T>::Run;
  using Floats = typename UpdateBox<T>::Run;
  static constexpr int run = Mailbox<T>::run;
  static_assert(run == UpdateBox<T>::run);

  static constexpr int fetching_warps = 4;  // the last, which a narrow stream leaves nothing to collect

  /// The two vectors that a row may have.
  enum Vector { stream, update };

  __device__ Layout::Vector place(int vector) const {
    return vector == stream ? layout_.vectors[stream] : layout_.vectors[update];
  }

  __device__ Floats& floats(int vector, const Segment<T>& segment) const {
    return *reinterpret_cast<Floats*>(shared_at<float>(place(vector).values) + segment.in_all_rows());
  }

  /// For each segment of a row: the sum, and the sum of squares. Zeros pad them to whole batches.
  __device__ float2* moments(int vector, int row) const {
    return shared_at<float2>(place(vector).moments) + row * shape_.moments;
  }

  __device__ T* gain(int vector) const { return shared_at<T>(place(vector).norm); }
  __device__ T* bias(int vector) const { return gain(vector) + shape_.segments * segment_size<T>; }

  /// The warps take the segments in turn.
  template <class Visit>
  __device__ void for_each_segment(Visit visit) const {
#pragma unroll 1
    for (Segment<T> segment = first_; segment.row < context_.rows;
         segment = {segment.number + worker_warps, shape_, context_.lane})
      visit(segment);
  }

  /// For a warp: writes a segment, and its moments.
  __device__ void keep(int vector, const Segment<T>& segment, const Floats& x) const {
    floats(vector, segment) = x;
    float2 sums{x.values[0], x.values[0] * x.values[0]};
#pragma unroll
    for (int i = 1; i < run; ++i) sums = {sums.x + x.values[i], fmaf(x.values[i], x.values[i], sums.y)};
    // The first half of the lanes adds up the one, and the second half the other.
    const int half = context_.lane / unsigned{warp::size / 2};
    const float theirs = __shfl_xor_sync(warp::all_lanes, half == 0 ? sums.y : sums.x, warp::size / 2);
    const float moment = warp::sum<warp::size / 2>((half == 0 ? sums.x : sums.y) + theirs);
    if (context_.lane == half * (warp::size / 2))
      reinterpret_cast<float*>(moments(vector, segment.row) + segment.place)[half] = moment;
  }

  __device__ Floats embedding(Feed feed, int first) const {
    using namespace operators;
    const Embeddings<T>& embeddings = context_.plan.embeddings;
    const Product<T>& table = embeddings.tokens;
    const int columns = padded(shape_.width);
    Floats x{};
    if (first >= columns) return x;
    const Run placed = embeddings.positions.data == nullptr
                           ? Run{}
                           : *reinterpret_cast<const Run*>(embeddings.positions.row(feed.position) + first);
    const auto from = [&](auto element) {
#pragma unroll
      for (int i = 0; i < run; ++i)
        x.values[i] =
            first + i < shape_.width ? embeddings.scale * element(i) + to_float(placed.values[i]) : 0;
    };
    if (sizeof(T) == 4 || table.format == Format::dense) {
      const Run dense = *reinterpret_cast<const Run*>(table.weights.row(feed.token) + first);
      from([&](int i) { return to_float(dense.values[i]); });
      return x;
    }
    with_codes(table.format, [&](auto bits, auto group_size) {
      const CodedMatrix<bits, group_size> matrix(table.codes, table.groups, 0, columns);
      const auto eight = matrix.eight(feed.token, first & -8);
      from([&](int i) { return eight(first % 8 + i); });
    });
    return x;
  }

  __device__ void add_normalized_update(const Normalizer<T>& norm) const {
    meet();
    for_each_segment([&](const Segment<T>& segment) {
      const Floats normed = normalized(norm, update, segment);
      Floats x = floats(stream, segment);
#pragma unroll
      for (int i = 0; i < run; ++i) x.values[i] += normed.values[i];
      keep(stream, segment, x);
    });
  }

  __device__ bool fetches() const { return context_.own_row() < fetching_warps; }

  __device__ void fetch_weights(const Normalizer<T> norm, int vector) const {
#pragma unroll 1
    for (int i = (context_.own_row() * warp::size + context_.lane) * pack_size<T>; i < shape_.width;
         i += fetching_warps * warp::size * pack_size<T>) {
      copy_async(gain(vector) + i, norm.gain + i, true);
      copy_async(bias(vector) + i, norm.bias + i, true);
    }
  }

  /// The gain and the bias are padded with zeros, and so is this.
  __device__ Floats normalized(const Normalizer<T>& norm, int vector, const Segment<T>& segment) const {
    const float2 sums = add_up(moments(vector, segment.row));
    Floats x = floats(vector, segment);
    const Run gains = *reinterpret_cast<const Run*>(gain(vector) + segment.in_row());
    const Run biases = *reinterpret_cast<const Run*>(bias(vector) + segment.in_row());
    // One pass loses bits only where the mean is many times the deviation, which a residual stream's is not.
    const float mean = sums.x * norm.mean_share;
    const float scale =
        fast_rsqrt(max_or_nan(fmaf(sums.y, norm.square_share, -mean * mean), 0) + norm.epsilon);
#pragma unroll
    for (int i = 0; i < run; ++i)
      x.values[i] = fmaf((x.values[i] - mean) * to_float(gains.values[i]), scale, to_float(biases.values[i]));
    return x;
  }

  __device__ float2 add_up(const float2* moments) const {
    static_assert(moments_in_batch == 8);
    const auto batch = [&](int first) {
      const auto* two = reinterpret_cast<const float4*>(moments + first);
      const float4 a = two[0], b = two[1], c = two[2], d = two[3];
      return float2{((a.x + a.z) + (b.x + b.z)) + ((c.x + c.z) + (d.x + d.z)),
                    ((a.y + a.w) + (b.y + b.w)) + ((c.y + c.w) + (d.y + d.w))};
    };
    float2 sums = batch(0);
#pragma unroll 1
    for (int first = moments_in_batch; first < shape_.moments; first += moments_in_batch) {
      const float2 more = batch(first);
      sums = {sums.x + more.x, sums.y + more.y};
    }
    return sums;
  }

  Context<T>& context_;
  const ResidualShape& shape_;
  const Layout& layout_;
  Segment<T> first_;  // this warp's
};

/// For the workers: adds the update of the stage at `place` in the header, with no norm of the sum. Ends with
/// a barrier.
template <class T>
__device__ __noinline__ void add_update(int place, int rows) {
  auto context = Context<T>::from_header(0, rows);
  const Residual<T> residual(context);
  residual.await_fetches();
  residual.add(context.header().stages[agreed(place)]);
  context.note_failure();
  meet();
}

}  // namespace microgpt::detail::grid
