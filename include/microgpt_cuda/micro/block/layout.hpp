// Where the block kernel keeps everything. Sizes and offsets count floats.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/tiles.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt::detail {

/// Lanes that share a row: few where there are many short rows, and more for the MLP's few long ones.
inline constexpr int lanes_for_width = 4;
inline constexpr int lanes_for_mlp = 8;

/// The sizes that a layer's loops run over, each an `int` or a `Fixed`.
template <class Width, class QkvWidth, class MlpWidth, class Threads>
struct LayerSizes {
  int heads;
  int head_size;
  Width width = {};
  QkvWidth qkv_width = {};
  MlpWidth mlp_width = {};
  Threads threads = {};

  /// Fixed sizes need the state in shared memory, and narrow ones all the weights too. The compiler then
  /// knows where those are, and uses shared memory's faster instructions. The weights of wider ones stream
  /// through registers, and leave the rest of shared memory to the L1 cache, which keeps the head and the
  /// embeddings.
  static constexpr bool fixed = static_limit<Width> > 0;
  static constexpr bool all_shared = fixed && static_limit<Width> <= 32;
  static constexpr bool streamed = fixed && !all_shared;

  /// Lanes read the cache a position each: one float at a time, or four where the head's size is fixed.
  /// An odd number of those from one position to the next gives no bank conflict.
  MICROGPT_HOST_DEVICE int cache_stride() const { return fixed ? width + 4 : width | 1; }

  /// Whether `with_heads` has code for so many heads at a fixed width.
  bool takes_heads() const { return heads == 2 || heads == 4; }

  /// Calls `use(heads, head_size)`, with sizes that are fixed where the width is.
  template <class Use>
  MICROGPT_HOST_DEVICE void with_heads(Use use) const {
    if constexpr (fixed) {
      constexpr int all = static_limit<Width>;
      heads == 4 ? use(Fixed<4>{}, Fixed<all / 4>{}) : use(Fixed<2>{}, Fixed<all / 2>{});
    } else {
      use(heads, head_size);
    }
  }
};

/// Any model's sizes.
using AnySizes = LayerSizes<int, int, int, int>;

/// microGPT's proportions at one width. A stage is so short that index arithmetic would take most of it, so
/// the usual widths get loops that are unrolled. Layers, context and vocabulary stay run-time values. More
/// than 256 threads would have too few registers each for the streamed weights.
template <int Width>
using UsualSizes =
    LayerSizes<Fixed<Width>, Fixed<3 * Width>, Fixed<4 * Width>, Fixed<std::min(8 * Width, 256)>>;

struct BlockLayout {
  /// Every array starts, and is padded, to this: a tile's columns and a cache line.
  static constexpr int alignment = 32;

  // The weights are one array: the layers' tiled matrices, the tiled head, then the embeddings' plain rows.
  int qkv, attention_output, mlp_up, mlp_down;  // of the first layer
  int layer_size;
  int head, position_embedding, token_embedding;
  int weights_size;

  // A stream's state is another: the vectors of a step, then each layer's keys and values.
  int x, qkv_out, attended, hidden, logits, scores, cache;
  int state_size;

  // Shared memory holds a header, the state if all of it fits, and as many of the weights as then fit, unless
  // they are streamed.
  static constexpr int header_size = alignment;
  int shared_state;
  int shared_weights;

  /// The model must be small enough for these sizes to fit in an int.
  template <class Sizes>
  static BlockLayout of(const Config& config, Sizes sizes, std::size_t shared_bytes) {
    BlockLayout layout{};
    int used = 0;
    const auto take = [&](std::size_t size) {
      return std::exchange(used, used + round_up(static_cast<int>(size), alignment));
    };
    const auto take_tiles = [&](int rows) { return take(Tiles<lanes_for_width>::size(rows, config.width)); };
    layout.qkv = take_tiles(3 * config.width);
    layout.attention_output = take_tiles(config.width);
    layout.mlp_up = take_tiles(config.mlp_width);
    layout.mlp_down = take(Tiles<lanes_for_mlp>::size(config.width, config.mlp_width));
    layout.layer_size = used;
    used *= config.layers;
    layout.head = take_tiles(config.vocabulary);
    layout.position_embedding = take(config.context * config.width);
    layout.token_embedding = take(config.vocabulary * config.width);
    layout.weights_size = std::exchange(used, 0);

    layout.x = take(config.width);
    layout.qkv_out = take(3 * config.width);
    layout.attended = take(config.width);
    layout.hidden = take(config.mlp_width);
    layout.logits = take(config.vocabulary);
    layout.scores = take(Sizes::fixed ? 0 : std::min(config.heads, sizes.threads / 32) * config.context);
    layout.cache = take(2 * config.layers * config.context * sizes.cache_stride());
    layout.state_size = used;

    const int room = static_cast<int>(shared_bytes / sizeof(float) / alignment) * alignment - header_size;
    layout.shared_state = layout.state_size <= room ? layout.state_size : 0;
    layout.shared_weights = Sizes::streamed ? 0 : std::min(layout.weights_size, room - layout.shared_state);
    return layout;
  }

  template <class Sizes>
  bool suits(Sizes /*sizes*/) const {
    return (!Sizes::fixed || shared_state > 0) && (!Sizes::all_shared || shared_weights == weights_size);
  }

  std::size_t shared_bytes() const { return sizeof(float) * (header_size + shared_state + shared_weights); }

  /// The array of weights.
  std::vector<float> pack(const Weights& weights) const {
    std::vector<float> packed(weights_size);
    const auto put = [&](const Tensor& tensor, std::size_t offset, auto tiles) {
      const Matrix matrix = tensor.matrix();
      for (int row = 0; row < matrix.rows; ++row) {
        for (int column = 0; column < matrix.columns; ++column) {
          packed[offset + tiles.index(row, column, matrix.columns)] = matrix.row(row)[column];
        }
      }
    };
    constexpr Tiles<lanes_for_width> tiles;
    for (std::size_t index = 0; index < weights.layers.size(); ++index) {
      const LayerWeights& layer = weights.layers[index];
      put(layer.qkv, index * layer_size + qkv, tiles);
      put(layer.attention_output, index * layer_size + attention_output, tiles);
      put(layer.mlp_up, index * layer_size + mlp_up, tiles);
      put(layer.mlp_down, index * layer_size + mlp_down, Tiles<lanes_for_mlp>{});
    }
    put(weights.head(), head, tiles);
    const auto positions = weights.position_embedding.matrix().values;
    const auto tokens = weights.token_embedding.matrix().values;
    std::copy(positions.begin(), positions.end(), &packed[position_embedding]);
    std::copy(tokens.begin(), tokens.end(), &packed[token_embedding]);
    return packed;
  }
};

}  // namespace microgpt::detail
