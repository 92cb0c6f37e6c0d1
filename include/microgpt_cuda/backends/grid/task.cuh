// A warp's part in a chunk: a share of the inputs of two rows, or of a band of 4-bit weights. A row that the
// chunk lacks gets nonsense, which no thread reads.
#pragma once

#include "microgpt_cuda/backends/grid/plan.cuh"
#include "microgpt_cuda/warp/row_products.cuh"

namespace microgpt::detail::grid {

template <class T>
class Task {
 public:
  /// Fills the header's table. A barrier must follow.
  __device__ static void assign(const Plan<T>& plan) {
    if (block::thread() >= matrices * block_warps) return;
    const Cut& cut = plan.cuts[block::thread() / block_warps];
    const int index = block::thread() % block_warps;
    const int task = index >> cut.log2_sharers;
    const int sharer = index - (task << cut.log2_sharers);
    const bool int4 = cut.is_int4<T>();
    const int row = task * (int4 ? Int4Shape::tile_rows : 2);
    header().assignments[block::thread() / block_warps][index] = {
        (int4 ? task : row) * cut.band_weight_bytes,
        int4 ? cut.bands * cut.band_weight_bytes + task * cut.band_group_bytes
             : min(row + 1, cut.bands - 1) * cut.band_weight_bytes,
        task < cut.tasks && this_block() < cut.busy_blocks ? sharer : -1, (row << cut.log2_sharers) + sharer};
  }

  /// Dense weights go from `slot` to registers at once. `x` is where the chunk's `inputs` will be.
  __device__ Task(const Cut& cut, Assignment mine, int slot, int x, int inputs, float* partial_sums)
      : kind_(computed_now(mine.sharer < 0    ? idle
                           : cut.is_int4<T>() ? band
                                              : pair)),
        share_{mine.sharer, 1 << cut.log2_sharers},
        first_(slot + mine.first),
        second_(slot + mine.second),
        x_(x),
        inputs_(inputs),
        partial_sums_(partial_sums + mine.partial_sum) {
    if (kind_ == pair) {
      rows_.load(shared_at<char>(first_), shared_at<char>(second_), inputs, share_, x,
                 offsetof(Header, zeros));
    } else {
      rows_ = {};
    }
  }

  /// Writes its partial sums, among [rows of both halves, sharers].
  __device__ void multiply() const {
    if (kind_ == pair) {
      const float2 products = rows_.times(shared_memory<char>());
      if (warp::lane() == 0) keep(products, 0);
    }
    if constexpr (sizeof(T) == 2) {
      if (kind_ != band) return;
      const float2 products = dot_band(shared_at<std::uint32_t>(first_), shared_at<std::uint32_t>(second_),
                                       shared_at<T>(x_), inputs_, share_);
      if (warp::lane<warp::quad_size>() == 0) keep(products, 2 * warp::quad());
    }
  }

 private:
  enum Kind { idle, pair, band };

  __device__ void keep(float2 products, int row) const {
    partial_sums_[row * share_.count] = products.x;
    partial_sums_[(row + 1) * share_.count] = products.y;
  }

  int kind_;
  Share share_;
  int first_;
  int second_;
  int x_;
  int inputs_;
  float* partial_sums_;
  RowPair<T> rows_;
};

}  // namespace microgpt::detail::grid
