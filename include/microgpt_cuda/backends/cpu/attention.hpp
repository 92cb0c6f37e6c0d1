// Causal attention over the paged KV cache: each head of each token takes a weighted mean of the values up to
// its own position. With a window it takes only the last few, and the pages before them are not read.
//
// Queries that read the same keys share tiles: the heads of one KV head, for neighbouring tokens of a
// sequence. Each sum still runs over its own positions alone and in order, so no query's bits depend on its
// company.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "microgpt_cuda/backends/cpu/cache.hpp"
#include "microgpt_cuda/backends/cpu/cores.hpp"
#include "microgpt_cuda/backends/cpu/tile.hpp"
#include "microgpt_cuda/backends/cpu/weights.hpp"
#include "microgpt_cuda/core/matrix_view.hpp"

namespace microgpt::detail::cpu {

/// Consecutive tokens of one sequence, as rows of a pass. It is what one thread attends for at a time.
struct Span {
  static constexpr int most_tokens = whole_tiles;

  int row;
  int count;
  int position;      ///< of the first
  const int* pages;  ///< the sequence's
};

/// One head of one token.
struct Query {
  const float* elements;  ///< [head_size]
  float* result;          ///< [head_size]
  int first;              ///< of the positions that it sees
  int end;
};

/// One sequence's keys and values, in one KV head of one layer.
struct History {
  const Cache& cache;
  const int* pages;
  int layer;
  int kv_head;
  int head_size;

  // Of the page that holds `position`.
  const float* keys(int position) const {
    return cache.keys(pages[position / Cache::page_size], layer, kv_head);
  }
  const float* values(int position) const {
    return cache.values(pages[position / Cache::page_size], layer, kv_head);
  }
};

/// The keys of two pages as a band of weights, whose outputs are positions.
struct KeyBand {
  static_assert(band_size == 2 * Cache::page_size);

  const float* pages[2];

  template <class Set>
  MICROGPT_INLINE Floats<Set> load(int input, int output) const {
    const float* page = pages[output / Cache::page_size];
    return Floats<Set>::load(page + input * Cache::page_size + output % Cache::page_size);
  }
};

/// Writes each query's products with the first `count` keys to its row of `scores`, and junk up to a whole
/// band.
template <class Set, int Rows>
MICROGPT_INLINE inline void find_scores(MatrixView<float> scores, const Query* queries,
                                        const History& history, int count) {
  const float* rows[Rows];
  MICROGPT_UNROLL
  for (int row = 0; row < Rows; ++row) rows[row] = queries[row].elements;
  for (int first = 0; first < count; first += band_size) {
    const int second = std::min(first + Cache::page_size, count - 1);  // the sequence may lack a second page
    Tile<Set, Rows> tile;
    tile.add_products(rows, KeyBand{{history.keys(first), history.keys(second)}}, 0, history.head_size);
    tile.store(scores.data + first, scores.stride);
  }
}

/// Replaces `count` scores by softmax(`scale` x scores). The row must have room for a vector more.
template <class Set>
MICROGPT_INLINE inline void softmax(float* scores, int count, float scale) {
  using Lanes = Floats<Set>;
  std::fill_n(scores + count, Set::lanes, -infinity);
  Lanes highest = -infinity;
  for (int i = 0; i < count; i += Set::lanes) highest = highest.at_least(Lanes::load(scores + i));
  highest = highest.highest();

  Lanes total = 0;
  for (int i = 0; i < count; i += Set::lanes) {
    const Lanes weights = exponential((Lanes::load(scores + i) - highest) * scale);
    weights.store(scores + i);
    total = total + weights;
  }
  const Lanes share = 1 / total.sum();
  for (int i = 0; i < count; i += Set::lanes) (Lanes::load(scores + i) * share).store(scores + i);
}

/// Adds the values of the positions from `first` to `end`, each times its column of `weights`.
/// The tile's band starts at `element` of the head.
template <class Set, int Rows>
MICROGPT_INLINE inline void add_values(Tile<Set, Rows>& tile, MatrixView<float> weights,
                                       const History& history, int element, int first, int end) {
  for (int start = first - first % Cache::page_size; start < end; start += Cache::page_size) {
    const float* rows[Rows];
    MICROGPT_UNROLL
    for (int row = 0; row < Rows; ++row) rows[row] = weights.row(row) + start;
    const Strided values{history.values(start) + element, history.head_size};
    tile.add_products(rows, values, std::max(first - start, 0), std::min(end - start, Cache::page_size));
  }
}

/// Goes on from one query's `sums` with the positions from `first` to `end`.
template <class Set>
MICROGPT_INLINE inline void add_values_alone(float* sums, MatrixView<float> weights, int row,
                                             const History& history, int element, int first, int end) {
  if (first >= end) return;
  Tile<Set, 1> alone(sums);
  add_values(alone, {weights.row(row), 1, weights.columns}, history, element, first, end);
  alone.store(sums);
}

/// Writes each query's result from its row of `weights`. The tile takes the positions that all of them see.
/// Each takes its own before and after those alone: a weight of 0 would not cancel a NaN in an unseen value.
template <class Set, int Rows>
MICROGPT_INLINE inline void mix_values(const Query* queries, MatrixView<float> weights,
                                       const History& history) {
  const int shared_end = queries[0].end;
  const int shared_first = std::min(queries[Rows - 1].first, shared_end);
  for (int element = 0; element < history.head_size; element += band_size) {
    alignas(cache_line) float sums[Rows][band_size];
    Tile<Set, Rows>().store(&sums[0][0]);
    for (int row = 0; row < Rows - 1; ++row)
      add_values_alone<Set>(sums[row], weights, row, history, element, queries[row].first, shared_first);

    Tile<Set, Rows> tile(&sums[0][0]);
    add_values(tile, weights, history, element, shared_first, shared_end);
    tile.store(&sums[0][0]);

    for (int row = 1; row < Rows; ++row) {
      add_values_alone<Set>(sums[row], weights, row, history, element,
                            std::max(shared_end, queries[row].first), queries[row].end);
    }
    for (int row = 0; row < Rows; ++row)
      std::copy_n(sums[row], std::min(band_size, history.head_size - element), queries[row].result + element);
  }
}

/// What all of a layer's attention reads and writes.
struct AttentionPass {
  Matrix& out;        ///< [tokens, query_width]
  const Matrix& qkv;  ///< [tokens, qkv_width], for its queries
  const Cache& cache;
  const std::vector<Span>& spans;
  int layer;
  float scale;  ///< of the scores
  int window;   ///< the most positions that a token sees
  int head_size;
  int kv_heads;
  int group;  ///< query heads for each KV head
};

/// The queries of one span in one KV head, counted token by token, and within a token head by head.
template <class Set>
struct SpanQueries {
  const AttentionPass& pass;
  const Span& span;
  History history;
  MatrixView<float> scores;

  /// Its positions count from `origin`.
  Query query(int index, int origin) const {
    const int token = index / pass.group;
    const int start = (history.kv_head * pass.group + index % pass.group) * pass.head_size;
    const int row = span.row + token;
    const int end = span.position + token + 1;
    return {pass.qkv.row(row) + start, pass.out.row(row) + start, std::max(end - pass.window, 0) - origin,
            end - origin};
  }

  template <int Rows>
  MICROGPT_INLINE void tile(int first) const {
    // The tile's history starts at the first page that any of its queries sees.
    const int unseen_pages = query(first, 0).first / Cache::page_size;
    History seen = history;
    seen.pages += unseen_pages;
    Query queries[Rows];
    for (int row = 0; row < Rows; ++row) queries[row] = query(first + row, unseen_pages * Cache::page_size);

    find_scores<Set, Rows>(scores, queries, seen, queries[Rows - 1].end);
    for (int row = 0; row < Rows; ++row) {
      const Query& own = queries[row];
      softmax<Set>(scores.row(row) + own.first, own.end - own.first, pass.scale);
    }
    mix_values<Set, Rows>(queries, scores, seen);
  }
};

/// An item is one span in one KV head. A head's spans follow one another, since they read the same keys.
struct AttendSpan {
  const AttentionPass& pass;
  MatrixView<float> scores;  ///< scratch, with a row for each of a tile's queries

  template <class Set>
  MICROGPT_INLINE void run(int item) const {
    const auto spans = static_cast<int>(pass.spans.size());
    const Span& span = pass.spans[item % spans];
    const History history{pass.cache, span.pages, pass.layer, item / spans, pass.head_size};
    for_each_tile<Set>(span.count * pass.group, SpanQueries<Set>{pass, span, history, scores});
  }
};

/// The cache must hold the pass's own keys and values already. `scratch` serves the first range of the work,
/// so that a pass too small to share out allocates nothing.
inline void attend(const AttentionPass& pass, Vector& scratch, const Cores& cores) {
  if (pass.spans.empty()) return;
  int longest = 0;         // of the tiles' histories
  std::int64_t pairs = 0;  // of a token and a position that it sees, roughly
  for (const Span& span : pass.spans) {
    const int reach = std::min(span.position + span.count, pass.window + Cache::page_size + tall_tile);
    longest = std::max(longest, reach);
    pairs += std::int64_t{span.count} * reach;
  }
  const int stride = round_up(longest, band_size) + band_size;  // as `find_scores` and `softmax` need
  const auto spans = static_cast<int>(pass.spans.size());
  const std::int64_t cost = pairs / spans * 2 * pass.group * pass.head_size;
  cores.pool.split(pass.kv_heads * spans, cost, [&](int first, int end) {
    Vector own_scratch;
    Vector& scores = first == 0 ? scratch : own_scratch;
    scores.resize(static_cast<std::size_t>(tall_tile) * stride);
    run_kernel(cores.instructions, AttendSpan{pass, {scores.data(), tall_tile, stride}}, first, end);
  });
}

}  // namespace microgpt::detail::cpu
