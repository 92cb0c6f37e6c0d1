// A block's share of a product: each warp multiplies its part of a chunk by all the rows of the step, and
// then warp r adds up the parts of row r, an output in each lane.
#pragma once

#include <cstdint>
#include <type_traits>

#include "microgpt_cuda/backends/grid/block.cuh"
#include "microgpt_cuda/warp/tile_products.cuh"

namespace microgpt::detail::grid {

/// What a warp does in every chunk of a product.
template <class T>
class WarpTask {
 public:
  __device__ explicit WarpTask(const Cut& cut) : format_(cut.format) {
    const int tile = cut.by_sharers.quotient(warp::index());
    const int sharer = warp::index() - tile * cut.sharers;
    const bool dense = is_dense();
    const int row = dense ? tile * warp::quads + warp::quad() : 2 * (tile * warp::quads + warp::quad());
    weights_ = computed_now((dense ? row : tile) * cut.weights.pitch);
    scales_ = computed_now(cut.scales.offset + tile * cut.scales.pitch);
    begin_ = computed_now(sharer * cut.share);
    end_ = computed_now(tile < cut.tiles ? begin_ + cut.share : 0);
    sums_stride_ = cut.sums_stride();
    first_sum_ =
        computed_now(2 * warp::lane<warp::quad_size>() * sums_per_token + row * sums_stride_ + sharer);
  }

  /// Adds its share of a chunk with `count` inputs, which start at `inputs` in the first of `rows`.
  __device__ void multiply(TileSums& sums, const char* chunk, const T* inputs, int stride, int rows,
                           int count) const {
    const TileInputs<T> x{inputs, stride, rows, begin_, min(end_, count)};
    if (is_dense()) return multiply_dense(sums, reinterpret_cast<const T*>(chunk + weights_), x);
    if constexpr (sizeof(T) == 2) {
      if (format_ == Format::w8) return multiply_int8(sums, chunk + weights_, chunk + scales_, x);
      if (format_ == Format::w4) return multiply_int4<128>(sums, chunk + weights_, chunk + scales_, x);
      multiply_int4<32>(sums, chunk + weights_, chunk + scales_, x);
    }
  }

  /// Writes its sums among the `partial` ones, which are [rows of the step, rows of the chunk, sharers].
  __device__ void keep(float* partial, const TileSums& sums, int rows) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (end_ == 0 || 2 * warp::lane<warp::quad_size>() + i >= rows) break;
      float* mine = partial + first_sum_ + i * sums_per_token;
      mine[0] = sums.values[i];
      if (!is_dense()) mine[sums_stride_] = sums.values[2 + i];
    }
  }

 private:
  __device__ bool is_dense() const { return sizeof(T) == 4 || format_ == Format::dense; }

  Format format_;
  int weights_, scales_;  // where its own start in a chunk
  int begin_, end_;       // its inputs there
  int sums_stride_, first_sum_;
};

/// What a lane needs in order to finish one output of a chunk.
template <class T>
class Finisher {
 public:
  /// Starts loading the biases.
  __device__ Finisher(const Stage<T>& stage, int first_output, int end_output, int rows)
      : output(first_output + warp::lane()) {
    const Cut& cut = stage.cut;
    const bool has_output = warp::index() < rows && warp::lane() < cut.chunk_outputs && output < end_output;
    sharers_ = computed_now(has_output ? cut.sharers : 0);
    first_sum_ = computed_now(warp::index() * sums_per_token + warp::lane() * cut.sums_stride());
    second_half_ = computed_now(cut.halves == 2 ? cut.chunk_outputs * cut.sums_stride() : 0);
    const auto* biases = reinterpret_cast<const Bits*>(stage.bias);
    if (!has_output || biases == nullptr) return;
    biases_[0] = biases[output];
    if (is_gated()) biases_[1] = biases[cut.outputs + output];
  }

  int output;

  __device__ bool has_output() const { return sharers_ > 0; }
  __device__ bool is_gated() const { return second_half_ > 0; }

  /// The output of one half, from the `partial` sums.
  __device__ float product(const float* partial, int half) const {
    const float* mine = partial + first_sum_ + half * second_half_;
    float total = to_float(bit_cast<T>(static_cast<Bits>(biases_[half])));
    int first = 0;
#pragma unroll 1
    do {
      // The loads wait for no check. Past the row's end they find others' sums, which do not count.
      const float a = mine[first], b = mine[first + 1], c = mine[first + 2], d = mine[first + 3];
      const int left = sharers_ - first;
      total += (a + (left > 1 ? b : 0)) + ((left > 2 ? c : 0) + (left > 3 ? d : 0));
    } while ((first += 4) < sharers_);
    return total;
  }

 private:
  using Bits = std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>;

  int sharers_, first_sum_, second_half_;
  std::uint32_t biases_[2] = {0, 0};  // as bits, since converting them would wait for them
};

/// What a worker keeps from one product to the next.
struct Progress {
  RingTaker::Progress ring;
  int turn;  ///< two sets of partial sums take turns, since a chunk is finished while the next is multiplied
};

template <class T>
class Multiplier {
 public:
  __device__ Multiplier(const Context<T>& context, Progress& progress)
      : context_(context),
        ring_(context.job.layout.ring, context.header().ring, progress.ring),
        turn_(progress.turn) {}

  /// For the workers. Every instruction between the arrival of the input and the posting of the outputs
  /// delays the token, so this calls `await_input(has_outputs)` once all else is ready. That ends with a
  /// barrier. `finish(output, product, units)` is called in warp r for each output of row r, where `units` is
  /// the second half's product, or 1.
  template <class Await, class Finish>
  __device__ void multiply(const Stage<T>& stage, Await await_input, Finish finish) {
    const Cut& cut = stage.cut;
    const Layout& layout = context_.job.layout;
    const WarpTask<T> task(cut);
    const int end = cut.end_output(this_block());
    int first = cut.first_output(this_block());
    const bool has_outputs = first < end;
    int input = 0;
    TileSums sums;
    // A turn for each chunk. An output is finished with the chunk that has the last of its inputs.
#pragma unroll 1
    for (bool is_first = true; is_first || first < end; is_first = false) {
      const Finisher<T> finisher(stage, first, end, context_.rows);
      const int inputs = min(cut.chunk_inputs, cut.inputs - input);
      const bool finishes = input + inputs == cut.inputs;
      const T* x = layout.input_row<T>(0) + input;
      const int stride = layout.input_stride;
      turn_ ^= finishes ? 1 : 0;
      float* partial = shared_at<float>(layout.sums) + turn_ * layout.rows * sums_per_token;
      const int chunk = has_outputs ? ring_.take(cut.chunk_bytes) : 0;
      if (is_first) await_input(has_outputs);
      if (!has_outputs) return;
      task.multiply(sums, shared_at<char>(chunk), x, stride, context_.rows, inputs);
      if (finishes) {
        task.keep(partial, sums, context_.rows);
        sums = {};
        meet();
        if (finisher.has_output()) {
          finish(finisher.output, finisher.product(partial, 0),
                 finisher.is_gated() ? finisher.product(partial, 1) : 1);
        }
        first += cut.chunk_outputs;
      }
      ring_.release();
      input = finishes ? 0 : input + inputs;
    }
  }

 private:
  const Context<T>& context_;
  RingTaker ring_;
  int& turn_;
};

}  // namespace microgpt::detail::grid
