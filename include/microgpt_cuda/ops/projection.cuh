// The launcher that `linear` and `linear_w4` share.
#pragma once

#include <algorithm>
#include <cstddef>

#include "microgpt_cuda/block/project.cuh"
#include "microgpt_cuda/ops/context.cuh"
#include "microgpt_cuda/warp/dense_weights.cuh"

namespace microgpt::ops {

/// The most rows of `x` that a projection takes. Beyond them, a general matrix product is the right tool.
inline constexpr int max_projection_rows = 16;

}  // namespace microgpt::ops

namespace microgpt::detail {

/// Stores a product with its bias, which may be null.
template <class T, class Out>
struct StoreWithBias {
  MatrixView<Out> out;
  const T* bias;

  __device__ void operator()(int token, int output, float product) const {
    out.row(token)[output] = from_float<Out>(bias == nullptr ? product : product + to_float(bias[output]));
  }
};

/// How a projection is spread over the GPU. It does not depend on the number of tokens, so neither does the
/// order of a token's sums.
struct ProjectionPlan {
  static constexpr int max_warps = 16;

  int tiles;   ///< of outputs
  int splits;  ///< blocks that share a tile, and leave their sums in the workspace
  int warps;   ///< in each block
  int rounds;  ///< of the warps' turns
  int waves;   ///< how many tiles a multiprocessor gets, at most

  template <class Weights>
  static ProjectionPlan of(int outputs, int inputs) {
    // A block with fewer turns than this is done before a second kernel could start.
    constexpr int turns_worth_a_split = 2 * max_warps;
    const int available = multiprocessors();
    const int tiles = std::max(1, pieces(outputs, block::tile_outputs<Weights>));
    const int turns = pieces(inputs, turn_inputs<Weights>);
    const int splits = std::max(1, std::min(available / tiles, turns / turns_worth_a_split));
    // Blocks are as large as lets them all run at once, and then no larger than gives each warp as many
    // turns. Memory is fastest with a multiple of four, whose round of turns takes a multiple of 512 bytes
    // from a row. It is faster still with large blocks, in waves, where whole rows are long enough.
    const bool in_waves = Weights::warps_for_long_rows > 0 && turns >= 4 * max_warps;
    const int resident = Weights::resident_warps / pieces(tiles * splits, available) / 4 * 4;
    const int most_warps = in_waves ? Weights::warps_for_long_rows : std::clamp(resident, 4, max_warps);
    const int rounds = pieces(turns, splits * most_warps);
    return {tiles, splits, pieces(turns, splits * rounds), rounds, pieces(tiles, available)};
  }

  /// The limits are those that did best on an H100.
  Release release(int tokens) const {
    if (waves > 2) return Release::after_reading;
    if (tokens <= 8) return rounds == 1 ? Release::after_wait : Release::after_reading;
    return waves > 1 && rounds > 8 ? Release::at_end : Release::after_reading;
  }

  std::size_t workspace_bytes(int tokens, int outputs) const {
    return splits == 1 ? 0 : sizeof(float) * splits * tokens * outputs;
  }
};

template <class Weights>
std::size_t projection_workspace(const Weights& weights, MatrixView<const typename Weights::Element> x) {
  return ProjectionPlan::of<Weights>(weights.outputs(), x.columns).workspace_bytes(x.rows, weights.outputs());
}

/// `partial` is [splits x tokens, outputs]. With `Grouped`, any number of tokens go `Tokens` at a time. The
/// groups' blocks for one tile are neighbours, and share its weights through the L2 cache.
template <int Tokens, bool Grouped, class Weights, class Store>
__global__ void __launch_bounds__(ProjectionPlan::max_warps* warp::size, 1)
    project_kernel(Weights weights, MatrixView<const typename Weights::Element> all, Store store,
                   ProjectionPlan plan, Release release, MatrixView<float> partial) {
  const int groups = Grouped ? pieces(all.rows, Tokens) : 1;
  const int index = static_cast<int>(blockIdx.x) / groups;
  const int first_token = static_cast<int>(blockIdx.x) % groups * Tokens;
  const decltype(all) x{all.row(first_token), Grouped ? min(Tokens, all.rows - first_token) : all.rows,
                        all.columns, all.stride};
  const Share share{index / plan.tiles, plan.splits};
  const int first_output = (index - share.index * plan.tiles) * block::tile_outputs<Weights>;
  prefetch_turns(weights, x.columns, first_output, share);
  if (block::thread() == 0 && store.bias != nullptr) {
    prefetch_elements(store.bias + first_output,
                      min(block::tile_outputs<Weights>, weights.outputs() - first_output));
  }
  await_and_release(release);
  const auto products = multiply_turns<Tokens>(weights, x, first_output, share);
  if (release == Release::after_reading) release_next_kernel();
  const auto store_or_keep = [&](int token, int output, float product) {
    if (plan.splits == 1) return store(first_token + token, output, product);
    partial.row(share.index * all.rows + first_token + token)[output] = product;
  };
  sum_warps(weights, products, x.rows, first_output, shared_memory<float>(), store_or_keep);
}

template <class Store>
__global__ void sum_splits_kernel(MatrixView<const float> partial, int tokens, Store store) {
  const int i = static_cast<int>(blockIdx.x) * block::threads() + block::thread();
  const int token = i / partial.columns;
  const int output = i % partial.columns;
  release_and_await();
  if (token >= tokens) return;
  float total = 0;
#pragma unroll 8
  for (int row = token; row < partial.rows; row += tokens) total += partial.row(row)[output];
  store(token, output, total);
}

/// Enqueues `store(token, output, product)` for every row of `x` and output of `weights`. `store` has a
/// `bias`, or null there. More than 16 rows need `Grouped`.
template <bool Grouped = false, class Weights, class Store>
MICROGPT_LOCAL void launch_projection(const Require& require, const Weights& weights,
                                      MatrixView<const typename Weights::Element> x, Store store,
                                      const ops::Context& context) {
  const int outputs = weights.outputs();
  const auto plan = ProjectionPlan::of<Weights>(outputs, x.columns);
  const MatrixView<float> partial{
      require.workspace<float>(context.workspace, plan.workspace_bytes(x.rows, outputs)),
      plan.splits * x.rows, outputs};
  if (x.rows == 0 || outputs == 0) return;

  // On the tensor cores, the slow path is not worth a second kernel.
  constexpr int few = (Weights::aligned || sizeof(typename Weights::Element) == 4) && !Grouped ? 8 : 16;
  const auto kernel = x.rows <= few ? project_kernel<few, Grouped, Weights, Store>
                                    : project_kernel<16, Grouped, Weights, Store>;
  const std::size_t scratch =
      sizeof(float) * block::project_scratch<Weights>(std::min(x.rows, ops::max_projection_rows), plan.warps);
  const int blocks = plan.tiles * plan.splits * pieces(x.rows, ops::max_projection_rows);
  launch_in(context, kernel, {blocks, plan.warps * warp::size, scratch}, weights, x, store, plan,
            plan.release(x.rows), partial);
  if (plan.splits == 1) return;
  constexpr int threads = 128;
  launch_in(context, sum_splits_kernel<Store>, {pieces(x.rows * outputs, threads), threads}, partial, x.rows,
            store);
}

template <class T, class Out>
void check_projection(const Require& require, MatrixView<Out> out, MatrixView<const T> x, int outputs,
                      int inputs) {
  constexpr int max_size = 1 << 30;  // so that no index overflows as it passes the end
  require.range("the number of rows of x", x.rows, 0, ops::max_projection_rows);
  require.range("the weights' number of inputs", inputs, 1, max_size);
  require.range("the weights' number of outputs", outputs, 0, max_size);
  require.shape("x", x, x.rows, inputs);
  require.shape("out", out, x.rows, outputs);
}

}  // namespace microgpt::detail
