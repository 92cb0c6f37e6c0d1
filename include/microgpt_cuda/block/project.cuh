// The decode projection: a few tokens times a matrix that is too large to stay on the chip, and is read once.
// A block takes one tile of outputs, and its warps take turns along the inputs.
// `Weights` is a reader from warp/dense_weights.cuh, int4_weights.cuh or int8_weights.cuh.
#pragma once

#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/core/matrix_view.hpp"
#include "microgpt_cuda/warp/products.cuh"

namespace microgpt::block {

/// The outputs that one call makes.
template <class Weights>
inline constexpr int tile_outputs = Weights::rows * warp::quads;

/// The floats of scratch that `project` needs. The spare one in each row spreads the rows over the banks.
template <class Weights>
MICROGPT_HOST_DEVICE constexpr int project_scratch(int tokens, int warps) {
  return warps * tokens * (tile_outputs<Weights> + 1);
}

}  // namespace microgpt::block

namespace microgpt::detail {

/// The inputs that a warp takes in one turn.
template <class Weights>
inline constexpr int turn_inputs = Weights::depth * Weights::step;

template <int Tokens, bool Aligned, class T>
__device__ TokenPacks<T, Tokens> load_tokens(MatrixView<const T> x, int input) {
  TokenPacks<T, Tokens> loaded{};
  const int column = input + warp::lane<warp::quad_size>() * pack_size<T>;
#pragma unroll
  for (int eight = 0; eight < Tokens / warp::quads; ++eight) {
    const int token = eight * warp::quads + warp::quad();
    if (token >= x.rows || column >= x.columns) continue;
    const T* from = x.row(token) + column;
    loaded.packs[eight] =
        Aligned ? *reinterpret_cast<const Pack<T>*>(from) : Pack<T>::load_elements(from, x.columns - column);
  }
  return loaded;
}

/// Starts moving the weights of each warp's first turn to the L2 cache. No barrier.
template <class Weights>
__device__ void prefetch_turns(const Weights& weights, int inputs, int first_output, Share share = {}) {
  const int round = block::warps() * turn_inputs<Weights>;
  const int count = min(inputs - share.index * round, round);
  if (count > 0 && warp::lane() == 0)
    weights.prefetch(first_output, share.index * round, count, {warp::index(), block::warps()});
}

template <class Weights, int Tokens>
using TileProducts = Products<typename Weights::Element, Weights::rows, Tokens>;

/// The first half of `project`: this warp's turns. No barrier.
template <int Tokens, class Weights>
__device__ TileProducts<Weights, Tokens> multiply_turns(const Weights& weights,
                                                        MatrixView<const typename Weights::Element> x,
                                                        int first_output, Share share = {}) {
  using T = typename Weights::Element;
  constexpr int inputs_per_pack = warp::quad_size * pack_size<T>;
  constexpr int packs_per_step = Weights::step / inputs_per_pack;
  const int first = (share.index * block::warps() + warp::index()) * turn_inputs<Weights>;
  TileProducts<Weights, Tokens> products;
  for (int input = first; input < x.columns; input += share.count * block::warps() * turn_inputs<Weights>) {
    typename Weights::Step steps[Weights::depth];
    TokenPacks<T, Tokens> tokens[Weights::depth * packs_per_step];
#pragma unroll
    for (int i = 0; i < Weights::depth; ++i) steps[i] = weights.load(first_output, input + i * Weights::step);
#pragma unroll
    for (int i = 0; i < Weights::depth * packs_per_step; ++i) {
      tokens[i] = load_tokens<Tokens, Weights::aligned>(x, input + i * inputs_per_pack);
    }
    __syncwarp();  // or the compiler would save registers by putting each load off until it is needed
#pragma unroll
    for (int i = 0; i < Weights::depth; ++i)
      Weights::multiply(products, steps[i], tokens + i * packs_per_step, x.rows);
  }
  return products;
}

/// The second half: adds the warps' products in order, and stores them.
template <class Weights, class Products, class Store>
__device__ void sum_warps(const Weights& weights, const Products& products, int tokens, int first_output,
                          float* scratch, Store store) {
  constexpr int outputs = block::tile_outputs<Weights>;
  const auto partial = [&](int warp, int token) { return scratch + (warp * tokens + token) * (outputs + 1); };
  products.for_each(tokens, [&](int row, int token, float product) {
    partial(warp::index(), token)[Weights::output(row)] = product;
  });
  __syncthreads();
  for (int i = block::thread(); i < tokens * outputs; i += block::threads()) {
    float total = 0;
#pragma unroll 4
    for (int warp = 0; warp < block::warps(); ++warp) total += partial(warp, i / outputs)[i % outputs];
    if (first_output + i % outputs < weights.outputs()) store(i / outputs, first_output + i % outputs, total);
  }
  __syncthreads();
}

}  // namespace microgpt::detail

namespace microgpt::block {

/// Multiplies each row of `x`, of which there are up to `Tokens` (8 or 16), by the weights of `tile_outputs`
/// outputs from `first_output`, which is a multiple of that. Calls `store(token, output, product)` once for
/// each, in some thread. With a `share`, the products cover only that share of the inputs. `x` is in global
/// or shared memory.
template <int Tokens, class Weights, class Store>
__device__ void project(const Weights& weights, MatrixView<const typename Weights::Element> x,
                        int first_output, float* scratch, Store store, Share share = {}) {
  detail::sum_warps(weights, detail::multiply_turns<Tokens>(weights, x, first_output, share), x.rows,
                    first_output, scratch, store);
}

}  // namespace microgpt::block
