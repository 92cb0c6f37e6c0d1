// The residual stream. Every block keeps its own copy and repeats every norm, which saves a hand-over.
#pragma once

#include "microgpt_cuda/backends/grid/block.cuh"

namespace microgpt::detail::grid {

/// For the workers. A row is padded with zeros to whole segments, each of which is a run for every lane of
/// one warp. A thread has the same runs throughout a step.
template <class T>
class Residual {
 public:
  __device__ explicit Residual(Context<T>& context)
      : context_(context), shape_(context.plan.residual), layout_(context.job.layout) {}

  /// Starts a step, and leaves the moments of the stream. A barrier must follow.
  __device__ void embed() const {
    const Embeddings<T>& embeddings = context_.plan.embeddings;
    const int target = embeddings.normed ? update : stream;
    if (embeddings.normed) fetch_weights(embeddings.norm, update);
    for_each_run([&](int row, int first) {
      if (embeddings.normed) floats(stream, row, first) = {};
      keep(target, row, first, embedding(context_.feed(row), first));
    });
    if (embeddings.normed) add_normalized_update(embeddings.norm);
  }

  /// Waits for the stage's update, if it has one, and adds it. If the block `needs_input`, that becomes the
  /// norm of the sum. Ends with a barrier.
  __device__ void add_and_normalize(const Stage<T>& stage, bool needs_input) const {
    const Normalizer<T> norm = stage.norm;
    const bool parallel = stage.parallel;
    fetch_weights(norm, stream);
    if (!parallel) add(stage);
    meet_with_fetches();
    if (!needs_input && !parallel) return;
    for_each_run([&](int row, int first) {
      if (first >= padded(shape_.width)) return;
      const Floats x = normalized(norm, stream, row, first);
      Run rounded;
#pragma unroll
      for (int i = 0; i < run; ++i) rounded.values[i] = from_float<T>(x.values[i]);
      *reinterpret_cast<Run*>(layout_.input_row<T>(row) + first) = rounded;
    });
    meet();
    if (parallel) add(stage);
  }

 private:
  using Run = typename Mailbox<T>::Run;
  using Floats = typename UpdateBox<T>::Run;
  static constexpr int run = Mailbox<T>::run;
  static_assert(run == UpdateBox<T>::run);
  static constexpr int segment = segment_size<T>;

  /// The two vectors that a row may have.
  enum Vector { stream, update };

  __device__ Layout::Vector place(int vector) const {
    return vector == stream ? layout_.vectors[stream] : layout_.vectors[update];
  }

  __device__ Floats& floats(int vector, int row, int first) const {
    return *reinterpret_cast<Floats*>(shared_at<float>(place(vector).values) + row * shape_.stride + first);
  }

  /// For each segment of a row: the sum, and the sum of squares. Zeros pad them to whole batches.
  __device__ float2* moments(int vector, int row) const {
    return shared_at<float2>(place(vector).moments) + row * shape_.moments;
  }

  __device__ T* gain(int vector) const { return shared_at<T>(place(vector).norm); }
  __device__ T* bias(int vector) const { return gain(vector) + padded(shape_.width); }

  /// Whole warps call `visit(row, first)`, in the way that `Context::collect` shares out the runs.
  template <class Visit>
  __device__ void for_each_run(Visit visit) const {
#pragma unroll 1
    for (int index = block::thread() * run; index < context_.rows * shape_.stride;
         index += worker_threads * run) {
      const int row = shape_.by_stride.quotient(index);
      visit(row, index - row * shape_.stride);
    }
  }

  /// For a warp: writes a segment, and its moments.
  __device__ void keep(int vector, int row, int first, const Floats& x) const {
    floats(vector, row, first) = x;
    float2 sums{0, 0};
#pragma unroll
    for (const float value : x.values) sums = {sums.x + value, fmaf(value, value, sums.y)};
    sums = {warp::sum(sums.x), warp::sum(sums.y)};
    if (warp::lane() == 0) moments(vector, row)[first / unsigned{segment}] = sums;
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
      return x;
    };
    if constexpr (sizeof(T) == 2) {
      const auto from_codes = [&](const auto& matrix) {
        const auto eight = matrix.eight(feed.token, first & -8);
        return from([&](int i) { return eight(first % 8 + i); });
      };
      if (table.format == Format::w8) return from_codes(Int8Matrix(table.codes, table.groups, 0, columns));
      if (table.format == Format::w4g32)
        return from_codes(Int4Matrix<Format::w4g32>(table.codes, table.groups, 0, columns));
      if (table.format == Format::w4)
        return from_codes(Int4Matrix<Format::w4>(table.codes, table.groups, 0, columns));
    }
    const Run dense = *reinterpret_cast<const Run*>(table.weights.row(feed.token) + first);
    return from([&](int i) { return to_float(dense.values[i]); });
  }

  /// A barrier must follow.
  __device__ void add(const Stage<T>& stage) const {
    const bool normed = stage.normed_update;
    if (normed) fetch_weights(stage.update_norm, update);
    const int target = normed ? update : stream;
    const unsigned step = context_.header().step_number;
    context_.collect(stage.from, stage.from.updates(), step, [&](int row, int first, const Floats& received) {
      Floats x = normed ? Floats{} : floats(stream, row, first);
#pragma unroll
      for (int i = 0; i < run; ++i) x.values[i] += received.values[i];
      keep(target, row, first, x);
    });
    if (normed) add_normalized_update(stage.update_norm);
  }

  __device__ void add_normalized_update(const Normalizer<T>& norm) const {
    meet_with_fetches();
    for_each_run([&](int row, int first) {
      const Floats normed = first < shape_.width ? normalized(norm, update, row, first) : Floats{};
      Floats x = floats(stream, row, first);
#pragma unroll
      for (int i = 0; i < run; ++i) x.values[i] += normed.values[i];
      keep(stream, row, first, x);
    });
  }

  /// They arrive during the wait.
  __device__ void fetch_weights(const Normalizer<T>& norm, int vector) const {
    fetch(gain(vector), norm.gain, padded(shape_.width) * sizeof(T));
    fetch(bias(vector), norm.bias, padded(shape_.width) * sizeof(T));
  }

  /// The gain and the bias are padded with zeros, and so is this.
  __device__ Floats normalized(const Normalizer<T>& norm, int vector, int row, int first) const {
    Floats x = floats(vector, row, first);
    const Run gains = *reinterpret_cast<const Run*>(gain(vector) + first);
    const Run biases = *reinterpret_cast<const Run*>(bias(vector) + first);
    const float2 sums = add_up(moments(vector, row));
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
    float2 sums{0, 0};
    int first = 0;
#pragma unroll 1
    do {
      const auto* two = reinterpret_cast<const float4*>(moments + first);
      const float4 a = two[0], b = two[1], c = two[2], d = two[3];
      sums.x += ((a.x + a.z) + (b.x + b.z)) + ((c.x + c.z) + (d.x + d.z));
      sums.y += ((a.y + a.w) + (b.y + b.w)) + ((c.y + c.w) + (d.y + d.w));
    } while ((first += moments_in_batch) < shape_.moments);
    return sums;
  }

  Context<T>& context_;
  // Copies, which are loaded before the wait.
  ResidualShape shape_;
  Layout layout_;
};

}  // namespace microgpt::detail::grid
