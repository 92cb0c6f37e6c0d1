// Causal attention for 16 consecutive tokens and one head, on the tensor cores, after FlashAttention-2 (Dao,
// 2023). Scores exist only in registers, a few positions at a time, under a running maximum and sum.
//
// Keys and values go from the cache to the tensor cores as they are, as in products.cuh, so it takes no
// shared memory. The warps of a block that read the same head share it through the L1 cache.
#pragma once

#include <cstddef>
#include <cstdint>

#include "microgpt_cuda/core/paged_cache.hpp"
#include "microgpt_cuda/warp/tile_softmax.cuh"

namespace microgpt::detail {

/// A lane's share of the attention of rows `quad()` and `quad()` + 8.
template <class T, int MaxHeadSize>
class FlashRows {
 public:
  static constexpr int tiles = MaxHeadSize <= 64 ? 2 : 1;  // at a time: as many as the registers hold
  static constexpr int key_packs = MaxHeadSize / 32;
  static constexpr int value_packs = MaxHeadSize / 64;

  using Keys = Pack<T>[2 * tiles][key_packs];     // of position 8n + quad
  using Values = Pack<T>[tiles][4][value_packs];  // of the four positions that `mma` wants of this lane
  using Scores = float[2 * tiles][4];

  __device__ static Pack<T> load(const T* head, int first, int head_size) {
    return first < head_size ? *reinterpret_cast<const Pack<T>*>(head + first) : Pack<T>{};
  }

  __device__ explicit FlashRows(MatrixView<const T> queries) {
#pragma unroll
    for (int i = 0; i < 2 * key_packs; ++i) {
      const T* row = queries.row(min(warp::quad() + i % 2 * warp::quads, queries.rows - 1));
      queries_[i % 2][i / 2] = load(row, key_start(i / 2), queries.columns);
    }
  }

  __device__ static int key_start(int pack) { return 32 * pack + 8 * warp::lane<warp::quad_size>(); }
  __device__ static int value_start(int pack) { return 64 * pack + 8 * warp::quad(); }

  __device__ void score(Scores& scores, const Keys& keys) const {
#pragma unroll
    for (int i = 0; i < 2 * key_packs; ++i) {
      const int word = i % 2 * 2;
      const auto& upper = queries_[0][i / 2].words;
      const auto& lower = queries_[1][i / 2].words;
#pragma unroll
      for (int n = 0; n < 2 * tiles; ++n) {
        warp::mma<T>(scores[n], {upper[word], lower[word], upper[word + 1], lower[word + 1]},
                     {keys[n][i / 2].words[word], keys[n][i / 2].words[word + 1]});
      }
    }
  }

  /// Turns the scores of the positions from `first` into weights, and rescales the sums so far.
  __device__ void weigh(Scores& scores, Sight sight, int first, float scale) {
#pragma unroll
    for (int i = 0; i < 8 * tiles; ++i) scores[i / 4][i % 4] *= scale;
    sight.hide(scores, first);
    softmax_.weigh(scores, sums_, 1);
  }

  /// Product j takes element j of every lane's pack, so it sums the elements 8 x column + j of the head.
  __device__ void add(const Scores& weights, const Values& values) {
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) {
      const auto a = Pack<T>::of([&](int i) { return weights[2 * tile + i / 4][i % 4]; });
#pragma unroll
      for (int j = 0; j < 8 * value_packs; ++j) {
        Pack<T> b{};
#pragma unroll
        for (int i = 0; i < 4; ++i) b.put(i, values[tile][i][j / 8].get(j % 8));
        warp::mma<T>(sums_[j], a.words, {b.words[0], b.words[1]});
      }
    }
  }

  __device__ void store(MatrixView<T> out) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float scale = 1 / softmax_.of_row(row).total;
      const int token = warp::quad() + row * warp::quads;
#pragma unroll
      for (int i = 0; i < 2 * value_packs; ++i) {
        const int first = 64 * (i / 2) + 8 * (2 * warp::lane<warp::quad_size>() + i % 2);
        if (token >= out.rows || first >= out.columns) continue;
        *reinterpret_cast<Pack<T>*>(out.row(token) + first) =
            Pack<T>::of([&](int j) { return sums_[i / 2 * 8 + j][2 * row + i % 2] * scale; });
      }
    }
  }

  /// The same as a part for each query, in the rows of `parts`, which have room for `MaxHeadSize` sums.
  __device__ void store_parts(MatrixView<float> parts) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const warp::SoftmaxSum softmax = softmax_.of_row(row);
      if (warp::quad() + row * warp::quads >= parts.rows) continue;
      float* part = parts.row(warp::quad() + row * warp::quads);
#pragma unroll
      for (int i = 0; i < 16 * value_packs; ++i) {
        const int element = 64 * (i / 16) + 16 * warp::lane<warp::quad_size>() + i % 16;
        store_attention(part, element, {softmax, sums_[i / 16 * 8 + i % 8][2 * row + i / 8 % 2]});
      }
    }
  }

 private:
  Pack<T> queries_[2][key_packs];
  TileSoftmax softmax_;
  float sums_[8 * value_packs][4] = {};
};

/// `warp::flash_attention` over a `share` of the positions, which several warps take in turn.
template <int MaxHeadSize, class T>
__device__ FlashRows<T, MaxHeadSize> flash_rows(MatrixView<const T> queries, const CachedHead<T>& head,
                                                Sight sight, float scale, Share share = {}) {
  using Rows = FlashRows<T, MaxHeadSize>;
  constexpr int step = Rows::tiles * warp::flash_tile;
  const int start = sight.first_tile() + share.index * step;
  const int last = sight.from_row(queries.rows - 1).position;
  const int head_size = queries.columns;
  // A position past the last repeats it, since an unused slot may hold a NaN that no zero weight would hide.
  const auto tile_start = [&](int first) { return ::min(first, last) / warp::flash_tile * warp::flash_tile; };
  const auto place = [&](int first, int i) {
    return (::min(first + i, last) - tile_start(first)) * head.stride();
  };
  const auto load_keys = [&](typename Rows::Keys& keys, int first) {
#pragma unroll
    for (int tile = 0; tile < Rows::tiles; ++tile, first += warp::flash_tile) {
      const T* heads = head.at(tile_start(first)).key;
#pragma unroll
      for (int i = 0; i < 2 * Rows::key_packs; ++i) {
        keys[2 * tile + i % 2][i / 2] = Rows::load(heads + place(first, i % 2 * warp::quads + warp::quad()),
                                                   Rows::key_start(i / 2), head_size);
      }
    }
  };
  const auto load_values = [&](typename Rows::Values& values, int first) {
#pragma unroll
    for (int tile = 0; tile < Rows::tiles; ++tile, first += warp::flash_tile) {
      const T* heads = head.at(tile_start(first)).value;
#pragma unroll
      for (int i = 0; i < 4 * Rows::value_packs; ++i) {
        const int slot = 2 * warp::lane<warp::quad_size>() + i % 2 + i % 4 / 2 * 8;
        values[tile][i % 4][i / 4] =
            Rows::load(heads + place(first, slot), Rows::value_start(i / 4), head_size);
      }
    }
  };

  Rows rows(queries);
  typename Rows::Keys keys;
  typename Rows::Values values;
  load_keys(keys, start);
  load_values(values, start);
  for (int first = start; first <= last; first += share.count * step) {
    typename Rows::Scores scores = {};
    rows.score(scores, keys);
    load_keys(keys, first + share.count * step);  // each load goes out as soon as its registers are free
    rows.weigh(scores, sight, first, scale * log2_e);
    rows.add(scores, values);
    load_values(values, first + share.count * step);
  }
  return rows;
}

}  // namespace microgpt::detail

namespace microgpt::warp {

/// `queries` and `out` are [up to 16 tokens, head_size], of a 16-bit type, and the first token is at
/// `position`. `head` must already hold those tokens, and nothing after them is read. The head size is at
/// most `MaxHeadSize`, which is 64 or 128. Every head starts at a multiple of 16 bytes and is one long, and
/// pages are whole tiles. With a `window`, a token sees only that many positions, its own included. No
/// barrier.
template <int MaxHeadSize, class T>
__device__ void flash_attention(MatrixView<T> out, MatrixView<const T> queries, const CachedHead<T>& head,
                                int position, float scale, int window = 0) {
  detail::flash_rows<MaxHeadSize>(queries, head, {position, window}, scale).store(out);
}

}  // namespace microgpt::warp
