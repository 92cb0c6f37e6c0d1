#pragma once

#include <cstdint>

#include "microgpt_cuda/warp/attention_parts.cuh"
#include "microgpt_cuda/warp/mma.cuh"

namespace microgpt::detail {

/// HeadAttention on the tensor cores, in a quarter of the instructions, for a 16-bit head of up to 64
/// elements in whole, aligned packs. They want a matrix where one token has a vector, so they get copies of
/// it.
template <class T>
class MmaAttention {
 public:
  static constexpr int turn = 16;

  /// As warp/mma.cuh lays out its operands, with i = `lane<4>()`.
  struct Turn {
    /// Of position 8t + `quad()`: the even and the odd words of the pack from element 32p + 8i.
    std::uint32_t keys[2][2][2][2];
    /// Elements 8 x `quad()` + 2j and the next, of positions 2i and 2i + 1, and then of the two 8 later.
    std::uint32_t values[4][4];
  };
  struct Query {
    Pack<T> packs[2];
  };

  __device__ static Query load_query(const T* query, int head_size) {
    const auto pack = [&](int first) {
      return first < head_size ? *reinterpret_cast<const Pack<T>*>(query + first) : Pack<T>{};
    };
    return {{pack(8 * in_quad()), pack(32 + 8 * in_quad())}};
  }

  /// The turn's heads follow one another from `keys` and `values`, and `count` of them exist.
  template <bool Aligned>
  __device__ static Turn load(const T* keys, const T* values, int head_size, int count) {
    static_assert(Aligned);
    // What is past the end repeats the last, and then meets a zero or is never stored.
    const auto pack = [&](const T* heads, int position, int element) {
      return *reinterpret_cast<const Pack<T>*>(
          heads + (::min(position, count - 1) * head_size + ::min(element, head_size - 8)));
    };
    Pack<T> of_keys[4];
    Pack<T> of_values[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      of_keys[i] = pack(keys, i / 2 * 8 + warp::quad(), i % 2 * 32 + 8 * in_quad());
      of_values[i] = pack(values, position(i), 8 * warp::quad());
    }
    Turn loaded;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      loaded.keys[i / 8][i / 4 % 2][i % 2][i / 2 % 2] = of_keys[i / 4].words[i % 4];
      const std::uint32_t halves = i % 2 == 0 ? 0x5410 : 0x7632;  // the two words' lower, or their upper
      loaded.values[i / 4][i % 4] =
          __byte_perm(of_values[i & 2].words[i / 4], of_values[(i & 2) + 1].words[i / 4], halves);
    }
    return loaded;
  }

  /// `first` is below `end`.
  __device__ void add(const Query& query, float scale, const Turn& loaded, int first, int end) {
    // The query's even words are in the upper rows, and its odd words in the lower.
    float products[2][2][4] = {};
#pragma unroll
    for (int i = 0; i < 8; ++i)
      warp::mma<T>(products[i % 2][i / 2 % 2], query.packs[i / 4].words,
                   loaded.keys[i % 2][i / 4][i / 2 % 2]);
    float weights[4];
    float highest = softmax_.highest;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float product = products[i / 2][0][i % 2] + products[i / 2][1][2 + i % 2];
      weights[i] = first + position(i) < end ? scale * product : -infinity;
      highest = fmaxf(highest, weights[i]);
    }
    highest = warp::max(highest);
    const float fade = fast_exp2((softmax_.highest - highest) * log2_e);
    softmax_ = {highest, softmax_.total * fade};
#pragma unroll
    for (float& weight : weights) {
      softmax_.total += weight = fast_exp2((weight - highest) * log2_e);
      // Every other copy is what rounding takes off, so the two together have nearly all of a float's bits.
      if (warp::quad() % 2 == 1) weight -= rounded_to<T>(weight);
    }
    const auto rounded = Pack<T>::of([&](int i) { return weights[i % 4]; });
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      for (float& total : sums_[j]) total *= fade;
      warp::mma<T>(sums_[j], loaded.values[j], {rounded.words[0], rounded.words[1]});
    }
  }

  /// Writes the warp's part. No barrier.
  __device__ void store(float* part, int head_size) const {
    const warp::SoftmaxSum softmax{softmax_.highest, warp::sum<warp::quad_size>(softmax_.total)};
    if (in_quad() != 0 || 8 * warp::quad() >= head_size) return;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float* halves = sums_[i / 2] + i % 2 * 2;
      store_attention(part, 8 * warp::quad() + i, {softmax, halves[0] + halves[1]});
    }
  }

 private:
  __device__ static int in_quad() { return warp::lane<warp::quad_size>(); }

  /// One of the four that this lane weighs.
  __device__ static int position(int i) { return i / 2 * 8 + 2 * in_quad() + i % 2; }

  warp::SoftmaxSum softmax_;
  float sums_[4][4] = {};
};

}  // namespace microgpt::detail
