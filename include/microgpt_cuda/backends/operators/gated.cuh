// A gated MLP's first product and its activation in one kernel, for a few tokens. A block takes the same
// hidden units from both halves of the matrix, so it has each unit's gate beside its value.
#pragma once

#include <cstddef>

#include "microgpt_cuda/core/activation.hpp"
#include "microgpt_cuda/core/memory_intrinsics.hpp"
#include "microgpt_cuda/ops/projection.cuh"
#include "microgpt_cuda/warp/dense_weights.cuh"

namespace microgpt::detail::operators {

/// A reader whose tiles are some units' gates and then their values. `matrix` has all the gates first.
template <class T>
struct GatedWeights : warp::NkWeights<T, true> {
  using Dense = warp::NkWeights<T, true>;
  using Dense::matrix;
  static constexpr int tile = block::tile_outputs<Dense>;
  static constexpr int tile_units = tile / 2;

  MICROGPT_HOST_DEVICE int outputs() const { return round_up(matrix.rows, tile); }

  __device__ typename Dense::Step load(int first_output, int input) const {
    typename Dense::Step loaded;
    const int column = input + warp::lane<warp::quad_size>() * pack_size<T>;
#pragma unroll
    for (int row = 0; row < Dense::rows; ++row)
      loaded.packs[row] =
          load_weights<true>(start(first_output, Dense::output(row)) + column, matrix.columns - column);
    return loaded;
  }

  __device__ void prefetch(int first_output, int input, int inputs, Share share) const {
    for (int output = share.index; output < tile; output += share.count)
      detail::prefetch(start(first_output, output) + input, inputs * sizeof(T));
  }

 private:
  /// A unit past the last repeats it.
  __device__ const T* start(int first_output, int output) const {
    const int units = matrix.rows / 2;
    return matrix.row(::min(first_output / 2 + output % tile_units, units - 1) + output / tile_units * units);
  }
};

template <int Tokens, class T>
__global__ void __launch_bounds__(ProjectionPlan::max_warps* warp::size, 1)
    gated_kernel(MatrixView<T> hidden, GatedWeights<T> weights, MatrixView<const T> x,
                 Activation activation) {
  using Weights = GatedWeights<T>;
  const int first_output = static_cast<int>(blockIdx.x) * Weights::tile;
  const MatrixView<float> totals{shared_memory<float>(), x.rows, Weights::tile};
  prefetch_turns(weights, x.columns, first_output);
  await_previous_kernel();
  const auto products = multiply_turns<Tokens>(weights, x, first_output);
  release_next_kernel();
  sum_warps(weights, products, x.rows, first_output, totals.row(x.rows),
            [&](int token, int output, float total) { totals.row(token)[output - first_output] = total; });
  for (int i = block::thread(); i < x.rows * Weights::tile_units; i += block::threads()) {
    const int token = i / Weights::tile_units;
    const int unit = first_output / 2 + i % Weights::tile_units;
    const float* gate = totals.row(token) + i % Weights::tile_units;
    if (unit < hidden.columns)
      hidden.row(token)[unit] = from_float<T>(activate(activation, *gate) * gate[Weights::tile_units]);
  }
}

/// Enqueues `hidden` = activation(gates) x values, for up to 16 rows of `x`. `matrix` has no bias.
template <class T>
MICROGPT_LOCAL void launch_gated(MatrixView<T> hidden, MatrixView<const T> x, MatrixView<const T> matrix,
                                 Activation activation, const ops::Context& context) {
  using Weights = GatedWeights<T>;
  const auto plan = ProjectionPlan::of<Weights>(matrix.rows, x.columns);
  const std::size_t shared =
      sizeof(float) * (x.rows * Weights::tile + block::project_scratch<Weights>(x.rows, plan.warps));
  launch_in(context, x.rows <= 8 ? gated_kernel<8, T> : gated_kernel<16, T>,
            {plan.tiles, plan.warps * warp::size, shared}, hidden, Weights{{matrix}}, x, activation);
}

}  // namespace microgpt::detail::operators
