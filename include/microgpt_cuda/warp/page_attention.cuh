#pragma once

#include <cstdint>

#include "microgpt_cuda/warp/mma.cuh"
#include "microgpt_cuda/warp/reduce.cuh"

namespace microgpt::detail {

/// A warp's attention over pages of 16 positions, for a slice of 64 elements of a head. A wider head takes
/// several warps, which add up their `scores`. The 16-bit types run on the tensor cores, where quad q has
/// query q of those that share the keys and values. Floats take one query, which every quad has.
///
/// Scores are in units of ln 2, so that a weight is a power of two.
template <class T>
class PageAttention {
 public:
  static constexpr int positions = 16;
  static constexpr int slice = 64;
  static constexpr int max_queries = sizeof(T) == 2 ? warp::quads : 1;
  /// A part is one query's result over some pages: the highest score, the total weight, and the weighted
  /// sums.
  static constexpr int part_size = 2 + slice;
  static constexpr int max_parts = 30;

  using Eight = Pack<T, 8>;

  struct Place {
    int position;
    int element;
  };

  /// A lane's share of a page.
  struct Page {
    Eight keys[2][2];
    Eight values[4];

    /// Where this lane's first pack of each lies.
    __device__ static Place first_key() { return {warp::quad(), element(0)}; }
    __device__ static Place first_value() { return {position(0), 8 * warp::quad()}; }

    // These call `visit(pack, place)` with places that count from the first, and so are constants.

    template <class Visit>
    __device__ void for_each_key(Visit visit) {
#pragma unroll
      for (int i = 0; i < 4; ++i) visit(keys[i / 2][i % 2], Place{i / 2 * 8, i % 2 * 32});
    }

    template <class Visit>
    __device__ void for_each_value(Visit visit) {
#pragma unroll
      for (int i = 0; i < 4; ++i) visit(values[i], Place{i / 2 * 8 + i % 2, 0});
    }
  };

  /// Of this quad's query, at the four `position`s.
  struct alignas(16) Scores {
    float values[4];
  };

  __device__ static int position(int i) { return i / 2 * 8 + 2 * in_quad() + i % 2; }

  /// Where element `i` of a query must lie. The tensor cores take the middle two pairs of every eight
  /// elements the other way round.
  __device__ static int query_place(int i) {
    return sizeof(T) == 2 ? (i & ~6) | (i & 2) << 1 | (i & 4) >> 1 : i;
  }

  /// `load(first_element)` gives eight elements of this quad's query.
  template <class Load>
  __device__ explicit PageAttention(Load load) : query_{load(element(0)), load(element(1))} {}

  __device__ Scores scores(const Page& page) const {
    const float2 first = scores(page.keys[0]);
    const float2 second = scores(page.keys[1]);
    return {{first.x, first.y, second.x, second.y}};
  }

  /// Adds a page. A position that is not seen has a score of minus infinity and finite values. At least one
  /// is seen.
  __device__ void add(Scores scores, const Page& page, bool is_first) {
    float(&weights)[4] = scores.values;
    float highest =
        warp::max<warp::quad_size>(fmaxf(fmaxf(weights[0], weights[1]), fmaxf(weights[2], weights[3])));
    if (!is_first) {
      highest = fmaxf(highest, highest_);
      fade(fast_exp2(highest_ - highest));
    }
    highest_ = highest;
#pragma unroll
    for (float& weight : weights) weight = fast_exp2(weight - highest);
    total_ += (weights[0] + weights[1]) + (weights[2] + weights[3]);
    weigh(weights, page.values);
  }

  /// Writes a part for each of the first `queries`, `stride` floats apart.
  __device__ void store(float* parts, int stride, int queries) const {
    const float total = warp::sum<warp::quad_size>(total_);
#pragma unroll
    for (int column = 0; column < columns; ++column) {
      const int query = sizeof(T) == 2 ? 2 * in_quad() + column : in_quad();
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float sum = sizeof(T) == 2 ? sums_[i / 2][i % 2 * 2 + column]
                                         : warp::sum<warp::quad_size>(sums_[i / 2][i % 2]);
        if (query < queries) parts[query * stride + 2 + 8 * i + warp::quad()] = sum;
      }
    }
    if (in_quad() == 0 && warp::quad() < queries)
      *reinterpret_cast<float2*>(parts + warp::quad() * stride) = {highest_, total};
  }

  /// Several parts as one, of which a lane has the sums at places 2 x `lane()` and the next.
  struct Merged {
    float highest = -infinity;
    float total = 0;
    float2 sums{0, 0};

    /// A part has its sums in the order that spares `store` bank conflicts.
    __device__ static int element(int i) { return 8 * (2 * in_quad() + i) + warp::quad(); }
  };

  /// There is at least one part, and they lie one after another. Each lane works out all their weights, which
  /// is quicker than passing those round.
  template <int AtOnce>
  __device__ static Merged merge(const float* parts, int count) {
    Merged merged;
#pragma unroll 1
    for (int first = 0; first < count; first += AtOnce) {
      float2 weights[AtOnce];
      float2 sums[AtOnce];
      float highest = merged.highest;
#pragma unroll
      for (int i = 0; i < AtOnce; ++i) {
        const auto* pairs = reinterpret_cast<const float2*>(parts + (first + i) * part_size);
        const bool exists = i == 0 || first + i < count;
        weights[i] = exists ? pairs[0] : float2{-infinity, 0};
        sums[i] = exists ? pairs[1 + warp::lane()] : float2{0, 0};
        highest = fmaxf(highest, weights[i].x);
      }
      const float fade = fast_exp2(merged.highest - highest);
      merged = {highest, fade * merged.total, {fade * merged.sums.x, fade * merged.sums.y}};
#pragma unroll
      for (int i = 0; i < AtOnce; ++i) {
        const float weight = fast_exp2(weights[i].x - highest);
        merged.total = fmaf(weight, weights[i].y, merged.total);
        merged.sums = {fmaf(weight, sums[i].x, merged.sums.x), fmaf(weight, sums[i].y, merged.sums.y)};
      }
    }
    return merged;
  }

 private:
  static constexpr int columns = sizeof(T) == 2 ? 2 : 1;

  __device__ static int in_quad() { return warp::lane<warp::quad_size>(); }
  __device__ static int element(int pack) { return 32 * pack + 8 * in_quad(); }

  /// Of positions 2 x `lane<4>()` and the next, among eight of which each quad has one's `keys`.
  __device__ float2 scores(const Eight (&keys)[2]) const {
    if constexpr (sizeof(T) == 2) {
      // The first half of a query's pack is in the upper rows, and the second in the lower.
      float upper[4] = {};
      float lower[4] = {};
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        warp::mma<T>(upper, query_[i].words, {keys[i].words[0], keys[i].words[1]});
        warp::mma<T>(lower, query_[i].words, {keys[i].words[2], keys[i].words[3]});
      }
      return {upper[0] + lower[2], upper[1] + lower[3]};
    } else {
      float product = 0;
#pragma unroll
      for (int i = 0; i < 16; ++i) product = fmaf(query_[i / 8][i % 8], keys[i / 8][i % 8], product);
      product = warp::sum<warp::quad_size>(product);
      const auto of = [&](int i) {
        return __shfl_sync(warp::all_lanes, product, position(i) * warp::quad_size);
      };
      return {of(0), of(1)};
    }
  }

  /// Scales all that this quad's query has added up.
  __device__ void fade(float factor) {
    total_ *= factor;
#pragma unroll
    for (int column = 0; column < columns; ++column) {
      const float its = __shfl_sync(warp::all_lanes, factor, (2 * in_quad() + column) * warp::quad_size);
#pragma unroll
      for (int i = 0; i < 8; ++i) sums_[i / 2][i % 2 * columns + column] *= its;
    }
  }

  __device__ void weigh(const float (&weights)[4], const Eight (&values)[4]) {
    if constexpr (sizeof(T) == 2) {
      // A weight goes in twice: rounded, and then what rounding took off. Together they have most of its
      // bits.
      const Eight rounded = Eight::of([&](int i) { return weights[i % 4]; });
      const Eight rest = Eight::of([&](int i) { return weights[i % 4] - rounded[i % 4]; });
#pragma unroll
      for (int pair = 0; pair < 4; ++pair) {
        // One element of two neighbouring positions.
        const auto two = [&](int first, bool is_odd) {
          return __byte_perm(values[first].words[pair], values[first + 1].words[pair],
                             is_odd ? 0x7632 : 0x5410);
        };
        const std::uint32_t transposed[] = {two(0, false), two(0, true), two(2, false), two(2, true)};
        warp::mma<T>(sums_[pair], transposed, {rounded.words[0], rounded.words[1]});
        warp::mma<T>(sums_[pair], transposed, {rest.words[0], rest.words[1]});
      }
    } else {
#pragma unroll
      for (int i = 0; i < 32; ++i)
        sums_[i % 8 / 2][i % 2] = fmaf(weights[i / 8], values[i / 8][i % 8], sums_[i % 8 / 2][i % 2]);
    }
  }

  Eight query_[2];
  float highest_ = 0;
  float total_ = 0;  // of this lane's positions
  // [i / 2][i % 2][column] is of element 8 x `quad()` + i. With 16 bits it is the sum for query
  // 2 x `lane<4>()` + column, and with floats the sum over this lane's positions.
  float sums_[4][2 * columns] = {};
};

}  // namespace microgpt::detail
