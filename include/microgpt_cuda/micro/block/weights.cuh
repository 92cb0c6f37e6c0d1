// How the block kernel reaches its weights.
#pragma once

#include "microgpt_cuda/block/tiles.cuh"
#include "microgpt_cuda/micro/block/layout.hpp"

namespace microgpt::detail {

template <class Qkv, class AttentionOutput, class MlpUp, class MlpDown>
struct LayerTiles {
  Qkv qkv;
  AttentionOutput attention_output;
  MlpUp mlp_up;
  MlpDown mlp_down;
};

/// Each matrix comes as the calling warp's tiles of it. Where `Sizes::streamed`, asking for one starts its
/// loads from the L2 cache into registers. Elsewhere that costs nothing.
template <class Sizes>
struct BlockWeights {
  Sizes sizes;
  const BlockLayout& layout;
  const float* shared;
  const float* global;

  /// Those from offset `begin` up to offset `end`: in shared memory, or in global memory if they did not fit.
  __device__ const float* find(int begin, int end) const {
    return (Sizes::all_shared || (!Sizes::streamed && end <= layout.shared_weights) ? shared : global) +
           begin;
  }

  __device__ auto qkv(int layer) const {
    return of_layer<lanes_for_width>(layer, layout.qkv, sizes.qkv_width, sizes.width);
  }
  __device__ auto attention_output(int layer) const {
    return of_layer<lanes_for_width>(layer, layout.attention_output, sizes.width, sizes.width);
  }
  __device__ auto mlp_up(int layer) const {
    return of_layer<lanes_for_width>(layer, layout.mlp_up, sizes.mlp_width, sizes.width);
  }
  __device__ auto mlp_down(int layer) const {
    return of_layer<lanes_for_mlp>(layer, layout.mlp_down, sizes.width, sizes.mlp_width);
  }
  __device__ auto first_layer() const {
    return LayerTiles<decltype(qkv(0)), decltype(attention_output(0)), decltype(mlp_up(0)),
                      decltype(mlp_down(0))>{qkv(0), attention_output(0), mlp_up(0), mlp_down(0)};
  }
  __device__ auto head(int vocabulary) const {
    return tiles<lanes_for_width>(layout.head, vocabulary, sizes.width);
  }

 private:
  template <int Lanes, class Rows, class Columns>
  __device__ auto tiles(int offset, Rows rows, Columns columns) const {
    const float* data = find(offset, offset + static_cast<int>(Tiles<Lanes>::size(rows, columns)));
    return WarpTiles<Lanes, Rows, Columns, decltype(Sizes::threads)>{{data, rows, columns}, sizes.threads};
  }

  template <int Lanes, class Rows, class Columns>
  __device__ auto of_layer(int layer, int offset, Rows rows, Columns columns) const {
    auto own = tiles<Lanes>(layer * layout.layer_size + offset, rows, columns);
    if constexpr (Sizes::streamed) {
      return HeldTiles<decltype(own)>(own);
    } else {
      return own;
    }
  }
};

}  // namespace microgpt::detail
