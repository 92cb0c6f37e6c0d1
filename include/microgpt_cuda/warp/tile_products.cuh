// A tile of weights times up to eight tokens, both in shared memory. The tokens take the tensor cores' eight
// columns, so eight cost what one does, and a token's sums do not depend on the others.
#pragma once

#include "microgpt_cuda/warp/int4_weights.cuh"
#include "microgpt_cuda/warp/int8_weights.cuh"

namespace microgpt::detail {

/// The tokens, and the inputs from `begin` to `end` that a warp is to take. `begin` is a whole number of the
/// format's steps, and zeros follow `end` to the next.
template <class T>
struct TileInputs {
  const T* first_token;
  int stride;
  int tokens;
  int begin;
  int end;

  /// The token of this lane's quad. Any past the last repeat it.
  __device__ const T* own_token() const { return first_token + ::min(warp::quad(), tokens - 1) * stride; }
};

/// A lane's sums: of tokens 2 x `lane<4>()` and the next, for its quad's row and then for any second row.
struct TileSums {
  float values[4] = {};
};

/// A warp's part of a dense tile, which has eight rows. Its weights wait for the tokens in registers.
///
/// The tensor cores want 16 rows. A pack's even words serve as the upper eight and its odd words as the
/// lower, so that it goes in as it was loaded. Each meets its own words of the tokens.
template <class T>
class DenseTile {
 public:
  static constexpr int step = 2 * warp::quad_size * pack_size<T>;
  static constexpr int most_steps = 4;
  static constexpr int most_inputs = most_steps * step;

  /// Takes the `count` weights from `row` on, which is this quad's, or as many as fit. They are whole packs.
  /// `in_quad` is `lane<4>()`.
  __device__ DenseTile(const T* row, int count, int in_quad) : count_(count), first_(in_quad * pack_size<T>) {
    const auto* packs = reinterpret_cast<const Pack<T>*>(row + first_);
#pragma unroll
    for (int i = 0; i < 2 * most_steps; ++i)
      weights_[i] = i * (step / 2) < count - first_ ? packs[i * warp::quad_size] : Pack<T>{};
  }

  /// `token` is this quad's, padded with zeros to a whole step.
  __device__ void multiply(TileSums& sums, const T* token) const {
    token += first_;
    if (count_ <= 2 * step) return count_ <= step ? multiply<1>(sums, token) : multiply<2>(sums, token);
    count_ <= 3 * step ? multiply<3>(sums, token) : multiply<4>(sums, token);
  }

 private:
  /// With no branch between the steps, no load waits for another.
  template <int Steps>
  __device__ void multiply(TileSums& sums, const T* token) const {
    float even[2][4] = {};
    float odd[2][4] = {};
#pragma unroll
    for (int i = 0; i < 2 * Steps; ++i) {
      const Pack<T> inputs = *reinterpret_cast<const Pack<T>*>(token + i * (step / 2));
      warp::mma<T>(even[i % 2], weights_[i].words, {inputs.words[0], inputs.words[2]});
      warp::mma<T>(odd[i % 2], weights_[i].words, {inputs.words[1], inputs.words[3]});
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) sums.values[i] += (even[0][i] + even[1][i]) + (odd[0][2 + i] + odd[1][2 + i]);
  }

  Pack<T> weights_[2 * most_steps];
  int count_;
  int first_;  // this lane's
};

/// Any number of inputs of a dense tile, where `row` is this quad's.
template <class T>
__device__ void multiply_dense(TileSums& sums, const T* row, const TileInputs<T>& x) {
#pragma unroll 1
  for (int first = x.begin; first < x.end; first += DenseTile<T>::most_inputs)
    DenseTile<T>(row + first, x.end - first, warp::lane<warp::quad_size>())
        .multiply(sums, x.own_token() + first);
}

/// Tensor cores would round floats to TF32, so these take one token after another.
__device__ inline void multiply_dense(TileSums& sums, const float* row, const TileInputs<float>& x) {
  constexpr int run = pack_size<float>;
  const int in_quad = warp::lane<warp::quad_size>();
#pragma unroll 1
  for (int token = 0; token < x.tokens; ++token) {
    float parts[run] = {};
#pragma unroll 4
    for (int input = x.begin + in_quad * run; input < x.end; input += warp::quad_size * run) {
      const auto weights = *reinterpret_cast<const Pack<float>*>(row + input);
      const auto inputs = *reinterpret_cast<const Pack<float>*>(x.first_token + token * x.stride + input);
#pragma unroll
      for (int i = 0; i < run; ++i) parts[i] = fmaf(weights[i], inputs[i], parts[i]);
    }
    const float product = warp::sum<warp::quad_size>((parts[0] + parts[1]) + (parts[2] + parts[3]));
#pragma unroll
    for (int i = 0; i < 2; ++i) sums.values[i] += token == 2 * in_quad + i ? product : 0;
  }
}

/// A tile of codes has 16 rows, of which a quad takes rows 2 x `quad()` and the next. `load_groups(step,
/// input)` adds the scales to a `Reader`'s step.
template <class Reader, class T, class LoadGroups>
__device__ void multiply_steps(TileSums& sums, const char* codes, const TileInputs<T>& x,
                               LoadGroups load_groups) {
  constexpr int pack_step = warp::quad_size * pack_size<T>;
  const T* own = x.own_token() + warp::lane<warp::quad_size>() * pack_size<T> + x.begin;
  const auto* words =
      reinterpret_cast<const Pack<T>*>(codes) + x.begin / unsigned{Reader::step} * warp::size + warp::lane();
  Products<T, 2, warp::quads> products;
  [[maybe_unused]] constexpr int steps_in_flight = 128 / Reader::step;
#pragma unroll steps_in_flight
  for (int input = x.begin; input < x.end; input += Reader::step, own += Reader::step, words += warp::size) {
    typename Reader::Step step;
    const Pack<T> loaded = *words;
    static_assert(sizeof step.codes == sizeof loaded);
    memcpy(step.codes, loaded.words, sizeof loaded);
    load_groups(step, static_cast<unsigned>(input));
    TokenPacks<T, warp::quads> inputs[Reader::step / pack_step];
#pragma unroll
    for (int i = 0; i < Reader::step / pack_step; ++i)
      inputs[i].packs[0] = *reinterpret_cast<const Pack<T>*>(own + i * pack_step);
    Reader::multiply(products, step, inputs, x.tokens);
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) sums.values[i] += products.sums[0][0][i];
}

// One for each number of bits.

template <class T>
__device__ void multiply_coded(TileSums& sums, Fixed<8> /*bits*/, Fixed<Int8Group::size> /*group_size*/,
                               const char* codes, const char* groups, const TileInputs<T>& x) {
  using Reader = Int8Weights<T>;
  const auto* pairs = reinterpret_cast<const typename Reader::GroupPair*>(groups) + warp::quad();
  pairs += x.begin / unsigned{Int8Group::size} * warp::quads;
  multiply_steps<Reader>(sums, codes, x, [&](auto& step, unsigned /*input*/) {
    step.groups = *pairs;
    pairs += warp::quads;
  });
}

template <int GroupSize, class T>
__device__ void multiply_coded(TileSums& sums, Fixed<4> /*bits*/, Fixed<GroupSize> /*group_size*/,
                               const char* codes, const char* groups, const TileInputs<T>& x) {
  using Reader = warp::Int4Weights<T, true, false, (GroupSize < Int4Shape::tile_columns)>;
  const auto* pairs = reinterpret_cast<const typename Reader::GroupPair*>(groups) + warp::quad();
  multiply_steps<Reader>(sums, codes, x, [&](auto& step, unsigned input) {
    step.groups[0] = pairs[input / GroupSize * warp::quads];
    // A group past the last meets tokens of zero.
    if constexpr (Reader::step_groups == 2)
      step.groups[1] = pairs[::min(static_cast<int>(input) + GroupSize, x.end - 1) / GroupSize * warp::quads];
  });
}

}  // namespace microgpt::detail
