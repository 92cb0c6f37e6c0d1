// Whether the grid kernel can run a model on a GPU, and how it then lays out a block's shared memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "microgpt_cuda/backends/grid/costs.hpp"
#include "microgpt_cuda/backends/grid/pages.cuh"
#include "microgpt_cuda/core/shared_memory_limit.hpp"

namespace microgpt::detail::grid {

/// A word of a mailbox has 16 bits of its round.
inline constexpr int most_rounds = 65535;

/// Throws an UnsupportedError for a GPU or a model that lacks what the kernel needs, shared memory aside.
inline void require_fit(const Model& model, const Gpu& gpu) {
  const Config& config = model.config;
  int cooperative = 0;
  check(cudaDeviceGetAttribute(&cooperative, cudaDevAttrCooperativeLaunch, gpu.index), "query the GPU");
  if (cooperative == 0)
    throw UnsupportedError("the grid kernel needs a cooperative launch, which this GPU does not offer");
  if (config.layers > most_rounds)
    throw UnsupportedError(
        message("the grid kernel takes up to ", most_rounds, " layers, not ", config.layers));
  for (const LayerWeights& layer : model.weights.layers) {
    const Format format = layer_format(config, layer.mlp_up);
    if (format == Format::dense || !config.gated_mlp || config.mlp_width % Coding::tile_rows == 0) continue;
    throw UnsupportedError(message("the grid kernel takes a gated MLP in the format ", name(format),
                                   " only if its width is a multiple of 16, not ", config.mlp_width));
  }
}

/// What a plan may use of a GPU.
struct Card {
  int blocks;
  std::size_t shared_memory;  ///< of one
  Copies copies;
  std::size_t l2_bytes;

  /// One lane can start all of a block's bulk copies. Other copies take an instruction for every 512 bytes.
  int threads() const { return copies == Copies::bulk ? worker_threads + warp::size : most_threads; }

  /// No more than `architecture` has, such as 86 for sm_86.
  Card within(int architecture) const {
    const int kilobytes = architecture == 75                         ? 64
                          : architecture == 80 || architecture == 87 ? 163
                          : architecture >= 90 && architecture < 120 ? 227
                                                                     : 99;
    const Copies its = architecture >= 90 ? Copies::bulk : architecture >= 80 ? Copies::async : Copies::plain;
    return {blocks, std::min(shared_memory, std::size_t{1024} * kilobytes), std::min(copies, its), l2_bytes};
  }
};

/// Throws an UnsupportedError where a graph is likely to be faster on the current GPU.
inline void require_gain(const Model& model, const Card& card) {
  const double transfers = 2e3 * current_attribute(cudaDevAttrMemoryClockRate);  // two a cycle, from kHz
  const StepCost cost{model.config.layers, matrix_bytes(model.config, model.weights),
                      transfers * current_attribute(cudaDevAttrGlobalMemoryBusWidth) / 8};
  if (cost.seconds_on_the_kernel(card.blocks, card.copies) > cost.seconds_on_a_graph())
    throw UnsupportedError("the grid kernel would copy this model's weights too slowly on this GPU");
}

template <class T>
AttentionShape shape_attention(const Config& config, int blocks) {
  const auto log2_above = [](int count) {
    int log2 = 0;
    while (1 << log2 < count) ++log2;
    return log2;
  };
  AttentionShape shape{};
  shape.heads = config.heads;
  shape.kv_heads = config.kv_heads();
  shape.head_size = config.head_size();
  shape.log2_slices = log2_above(pieces(shape.head_size, PageAttention<T>::slice));
  shape.teams = worker_warps >> shape.log2_slices;
  shape.group = shape.heads / shape.kv_heads;
  shape.tasks_per_kv = pieces(shape.group, PageAttention<T>::max_queries);
  shape.queries = pieces(shape.group, shape.tasks_per_kv);
  shape.most_splits = std::clamp(blocks / shape.bundles(), 1, PageAttention<T>::max_parts);
  shape.by_span = Divisor(shape.teams);
  shape.by_queries = Divisor(shape.queries);
  shape.by_bundles = Divisor(shape.bundles());
  shape.by_tasks_per_kv = Divisor(shape.tasks_per_kv);
  return shape;
}

/// Shares out a block's shared memory between the rows' vectors and the ring.
template <class T>
class Layouts {
 public:
  /// Throws an UnsupportedError if a block has no room for one row and the smallest ring.
  Layouts(const Config& config, const Card& card)
      : config_(config), attention_(shape_attention<T>(config, card.blocks)), available_(card.shared_memory) {
    require_shared_memory(least_bytes(config, card.blocks), available_, "grid");
    // A large chunk saves barriers, but each row that a step takes leaves less room for two of them.
    constexpr int largest_chunk = 52 * 1024;
    chunk_room_ = std::clamp(of(1, false).ring.bytes / 3, Cutter::least_room, largest_chunk);
    chunk_room_ = std::min(chunk_room_, of(1, true).ring.bytes / fewest_chunks);
    while (most_rows_ < max_step_rows && of(most_rows_ + 1, true).ring.bytes >= fewest_chunks * chunk_room_)
      ++most_rows_;
  }

  static std::size_t least_bytes(const Config& config, int blocks) {
    return vectors(config, shape_attention<T>(config, blocks), 1, 1, true).ring.offset +
           fewest_chunks * Cutter::least_room;
  }

  const AttentionShape& attention() const { return attention_; }
  int chunk_room() const { return chunk_room_; }
  int most_rows() const { return most_rows_; }

  /// For a launch whose steps have up to `rows`, and whose sampling `filters` or not.
  Layout of(int rows, bool filters) const {
    int joined = std::min(rows, PageAttention<T>::max_queries / attention_.queries);
    while (joined > 1 && with_ring(rows, joined, filters).ring.bytes < fewest_chunks * chunk_room_) --joined;
    return with_ring(rows, joined, filters);
  }

 private:
  static constexpr int fewest_chunks = 2;
  static constexpr int line = 128;

  Layout with_ring(int rows, int joined, bool filters) const {
    Layout layout = vectors(config_, attention_, rows, joined, filters);
    layout.ring.bytes = (static_cast<int>(available_) - layout.ring.offset) / line * line;
    return layout;
  }

  static Layout vectors(const Config& config, const AttentionShape& attention, int rows, int joined,
                        bool filters) {
    using Slice = PageAttention<T>;
    constexpr int element = sizeof(T);
    constexpr int word = sizeof(float);
    const bool normed_updates =
        config.embedding_norm || std::any_of(config.own_layers.begin(), config.own_layers.end(),
                                             [](const LayerConfig& layer) { return layer.output_norms; });
    const int segments = pieces(config.width, segment_size<T>);
    int used = round_up(sizeof(Header<T>), line);
    const auto take = [&](int bytes) { return std::exchange(used, used + round_up(bytes, line)); };

    Layout layout{};
    layout.rows = rows;
    layout.joined_rows = joined;
    layout.sums = take(2 * rows * sums_per_token * word);
    for (int vector = 0; vector < (normed_updates ? 2 : 1); ++vector) {
      layout.vectors[vector] = {take(rows * segments * segment_size<T> * word),
                                take(rows * round_up(segments, moments_in_batch) * 2 * word),
                                take(2 * segments * segment_size<T> * element)};
    }

    const int queries = joined * attention.queries;
    layout.input = take((queries + 2 * rows) * padded(attention.head_size) * element);
    const int scores = 2 * worker_warps * queries * warp::quad_size * sizeof(typename Slice::Scores);
    layout.scores = take(attention.log2_slices > 0 ? scores : 0);
    const int parts =
        std::max(queries * worker_warps, joined * attention.pieces_per_row() + attention.most_splits);
    layout.parts = take(parts * Slice::part_size * word);
    // Two rows that are read together lie in different halves of the banks.
    const int widest =
        round_up(std::max({config.width, config.query_width(), config.mlp_width}), segment_size<T>);
    layout.input_stride = (round_up(widest * element + line / 2, line) - line / 2) / element;
    const int sampler = filters ? sizeof(block::SamplerScratch) : 0;
    layout.ring.offset = std::max(
        used, round_up(layout.input + std::max(rows * layout.input_stride * element, sampler), line));
    return layout;
  }

  const Config& config_;
  AttentionShape attention_;
  std::size_t available_;
  int chunk_room_ = 0;
  int most_rows_ = 1;
};

}  // namespace microgpt::detail::grid
