#pragma once

#include "microgpt_cuda/block/norm.cuh"
#include "microgpt_cuda/ops/context.cuh"

namespace microgpt::ops {

/// `new_residual` = `x` + `residual`, and `out` = the norm of that as it was stored. All are [rows, width].
/// A view with null data is left out: one of the two inputs, or `new_residual`.
/// An output may be either input. Each input may be f32 beside a 16-bit `out`.
template <class T, class Residual = T, class Input = T>
struct ResidualNorm {
  static constexpr int max_width = 32768;

  MatrixView<T> out = {};
  MatrixView<Residual> new_residual = {};
  MatrixView<const Input> x = {};
  MatrixView<const Residual> residual = {};
  Norm<T> norm = {};
};

}  // namespace microgpt::ops

namespace microgpt::detail {

/// The first `fetching_rows` blocks start moving their inputs to the L2 cache while they wait.
template <int Packs, int MostWarps, class T, class Residual, class Input>
__global__ void __launch_bounds__(MostWarps* warp::size)
    residual_norm_kernel(ops::ResidualNorm<T, Residual, Input> op, Release release, int fetching_rows) {
  const auto own_row = [](auto view) {
    return view.data == nullptr ? nullptr : view.row(static_cast<int>(blockIdx.x));
  };
  if (blockIdx.x == 0 && block::thread() == 0) {
    prefetch_elements(op.norm.gain, op.out.columns);
    prefetch_elements(op.norm.bias, op.out.columns);
  }
  if (static_cast<int>(blockIdx.x) < fetching_rows && block::thread() == 0) {
    prefetch_elements(own_row(op.x), op.out.columns);
    prefetch_elements(own_row(op.residual), op.out.columns);
  }
  await_and_release(release);
  block::Row<Packs, MostWarps> row(op.out.columns);
  row.add(own_row(op.x), own_row(op.residual));
  if (op.new_residual.data != nullptr) row.store(own_row(op.new_residual));
  row.normalize(op.norm, *shared_memory<block::ReduceScratch>());
  row.store(own_row(op.out));
}

/// Compiles only the kernels for widths of up to `MaxWidth`.
template <int MaxWidth, class T, class Residual, class Input>
MICROGPT_LOCAL void launch_norm(const ops::ResidualNorm<T, Residual, Input>& op, Release release,
                                const ops::Context& context) {
  const int width = op.out.columns;
  const auto start = [&](auto packs, auto most_warps) {
    const int threads = round_up(pieces(width, packs * block::Row<packs>::run), warp::size);
    // After a product the inputs are in the L2 cache already. Blocks that start late have no wait to fill.
    constexpr int early_threads = 1 << 17;
    const int fetching_rows = release == Release::after_wait ? early_threads / threads : 0;
    launch_in(context, residual_norm_kernel<packs, most_warps, T, Residual, Input>,
              {op.out.rows, threads, sizeof(block::ReduceScratch)}, op, release, fetching_rows);
  };
  if constexpr (MaxWidth > 16384) {
    if (width > 16384) return start(Fixed<8>{}, Fixed<16>{});
  }
  if (width > 4096) return start(Fixed<2>{}, Fixed<32>{});
  width > 1024 ? start(Fixed<1>{}, Fixed<16>{}) : start(Fixed<1>{}, Fixed<4>{});
}

}  // namespace microgpt::detail

namespace microgpt::ops {

template <class T, class Residual, class Input = T>
MICROGPT_LOCAL void residual_norm(const ResidualNorm<T, Residual, Input>& op, const Context& context = {}) {
  const detail::Require require{"residual_norm"};
  const int rows = op.out.rows;
  const int width = op.out.columns;
  require.sound("out", op.out);
  require.range("the width of out", width, 1, op.max_width);
  require.that(op.norm.epsilon >= 0, "epsilon is ", op.norm.epsilon, ", but must be 0 or more");
  if (rows == 0) return;
  require.that(op.x.data != nullptr || op.residual.data != nullptr, "x and residual are both null");
  if (op.x.data != nullptr) require.shape("x", op.x, rows, width);
  if (op.residual.data != nullptr) require.shape("residual", op.residual, rows, width);
  if (op.new_residual.data != nullptr) require.shape("new_residual", op.new_residual, rows, width);
  detail::launch_norm<ResidualNorm<T, Residual>::max_width>(op, detail::Release::after_wait, context);
}

}  // namespace microgpt::ops
