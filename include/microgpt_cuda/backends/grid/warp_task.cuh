// A warp's share of a chunk: some inputs of one tile of weights, times all the rows of the step.
#pragma once

#include "microgpt_cuda/backends/grid/block.cuh"
#include "microgpt_cuda/warp/tile_products.cuh"

namespace microgpt::detail::grid {

/// Where a warp's operands are, in bytes of shared memory.
struct Operands {
  Format format;
  int weights;  ///< the tile's, or the quad's row of a dense one
  int scales;
  int inputs;      ///< the first row's, from the chunk's first on
  int begin, end;  ///< the warp's among those
};

/// Adds a share of any kind to `sums`. It is long and has no part to do before the input is there, so all the
/// products call one copy.
template <class T>
__device__ __noinline__ TileSums multiply_share(TileSums sums, Operands at, int stride, int rows) {
  const TileInputs<T> x{shared_at<T>(at.inputs), stride, rows, agreed(at.begin), agreed(at.end)};
  const auto format = static_cast<Format>(agreed(static_cast<int>(at.format)));
  const char* codes = shared_at<char>(at.weights);
  const char* groups = shared_at<char>(at.scales);
  if constexpr (sizeof(T) == 2)
    with_codes(format, [&](auto bits, auto group) { multiply_coded(sums, bits, group, codes, groups, x); });
  if (sizeof(T) == 4 || format == Format::dense) multiply_dense(sums, shared_at<T>(at.weights), x);
  return sums;
}

template <class T>
class WarpTask {
  static_assert(sizeof(T) == 4 || DenseTile<T>::most_inputs == register_inputs);

 public:
  /// The `chunk` has the inputs from `first_input` on. 16-bit weights go to registers now, if they fit.
  __device__ WarpTask(const Context<T>& context, const Cut& cut, int chunk, int first_input)
      : context_(context),
        at_(operands(cut, chunk, first_input)),
        is_loaded_(sizeof(T) == 2 && at_.format == Format::dense && count() > 0 &&
                   count() <= DenseTile<T>::most_inputs),
        tile_(shared_at<T>(at_.weights) + at_.begin, is_loaded_ ? count() : 0, in_quad()) {}

  __device__ void multiply(TileSums& sums) const {
    const int stride = context_.job.layout.input_stride;
    if constexpr (sizeof(T) == 2) {
      const int row = min(quad(), context_.rows - 1);
      if (is_loaded_) return tile_.multiply(sums, shared_at<T>(at_.inputs) + row * stride + at_.begin);
    }
    if (count() > 0) sums = multiply_share<T>(sums, at_, stride, context_.rows);
  }

  /// Writes its sums among the `partial` ones, which are [rows of the step, `sums_per_token`].
  __device__ void keep(float* partial, const TileSums& sums) const {
    const int row = 2 * in_quad();
    float* mine = partial + row * sums_per_token + quad() * worker_warps + context_.warp;
#pragma unroll
    for (int i = 0; i < (sizeof(T) == 2 ? 4 : 2); ++i) {
      if (row + i % 2 < context_.rows)
        mine[i % 2 * sums_per_token + i / 2 * warp::quads * worker_warps] = sums.values[i];
    }
  }

 private:
  __device__ int quad() const { return context_.lane / unsigned{warp::quad_size}; }
  __device__ int in_quad() const { return context_.lane % unsigned{warp::quad_size}; }
  __device__ int count() const { return at_.end - at_.begin; }

  __device__ Operands operands(const Cut& cut, int chunk, int first_input) const {
    const WarpShare share = cut.shares[context_.warp];
    const int pitch = cut.weights.pitch;
    return {cut.format,           chunk + share.weights + (cut.format == Format::dense ? quad() * pitch : 0),
            chunk + share.scales, context_.job.layout.input + first_input * static_cast<int>(sizeof(T)),
            share.begin,          min(share.end, cut.inputs - first_input)};
  }

  const Context<T>& context_;
  Operands at_;
  bool is_loaded_;
  DenseTile<T> tile_;
};

}  // namespace microgpt::detail::grid
