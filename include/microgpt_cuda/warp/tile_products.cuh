// A tile of weights times up to eight tokens, both in shared memory. The tokens take the tensor cores' eight
// columns, so eight cost what one does, and a token's sums do not depend on the others.
#pragma once

#include "microgpt_cuda/warp/int4_weights.cuh"
#include "microgpt_cuda/warp/int8_weights.cuh"

namespace microgpt::detail {

/// The tokens, and the inputs from `begin` to `end` that a warp is to take. Both are whole packs, and `begin`
/// is a whole number of the format's steps.
template <class T>
struct TileInputs {
  const T* first_token;
  int stride;
  int tokens;
  int begin;
  int end;

  /// This lane's pack of the step at `input`, of token `quad()`.
  __device__ Pack<T> pack(int input) const {
    const int mine = input + warp::lane<warp::quad_size>() * pack_size<T>;
    if (mine >= end || warp::quad() >= tokens) return {};
    return *reinterpret_cast<const Pack<T>*>(first_token + warp::quad() * stride + mine);
  }
};

/// A lane's sums: of tokens 2 x `lane<4>()` and the next, for its quad's row and then for any second row.
struct TileSums {
  float values[4] = {};
};

/// A dense tile has eight rows, and `row` is this quad's.
///
/// The tensor cores want 16. A pack's even words serve as the upper eight and its odd words as the lower, so
/// that it goes in as it was loaded. Each meets its own words of the tokens.
template <class T>
__device__ void multiply_dense(TileSums& sums, const T* row, const TileInputs<T>& x) {
  constexpr int step = warp::quad_size * pack_size<T>;
  constexpr int depth = 2;
  const int mine = warp::lane<warp::quad_size>() * pack_size<T>;
  float even[depth][4] = {};
  float odd[depth][4] = {};
#pragma unroll 1
  for (int first = x.begin; first < x.end; first += depth * step) {
    Pack<T> weights[depth];
    Pack<T> inputs[depth];
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      const int input = first + i * step;
      weights[i] = input + mine < x.end ? *reinterpret_cast<const Pack<T>*>(row + input + mine) : Pack<T>{};
      inputs[i] = x.pack(input);
    }
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      warp::mma<T>(even[i], weights[i].words, {inputs[i].words[0], inputs[i].words[2]});
      warp::mma<T>(odd[i], weights[i].words, {inputs[i].words[1], inputs[i].words[3]});
    }
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) sums.values[i] += (even[0][i] + even[1][i]) + (odd[0][2 + i] + odd[1][2 + i]);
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
__device__ void multiply_codes(TileSums& sums, const char* codes, const TileInputs<T>& x,
                               LoadGroups load_groups) {
  constexpr int pack_step = warp::quad_size * pack_size<T>;
  Products<T, 2, warp::quads> products;
#pragma unroll 2
  for (int input = x.begin; input < x.end; input += Reader::step) {
    typename Reader::Step step;
    const Pack<T> words =
        reinterpret_cast<const Pack<T>*>(codes)[input / unsigned{Reader::step} * warp::size + warp::lane()];
    static_assert(sizeof step.codes == sizeof words);
    memcpy(step.codes, words.words, sizeof words);
    load_groups(step, static_cast<unsigned>(input));
    TokenPacks<T, warp::quads> inputs[Reader::step / pack_step];
#pragma unroll
    for (int i = 0; i < Reader::step / pack_step; ++i) inputs[i].packs[0] = x.pack(input + i * pack_step);
    Reader::multiply(products, step, inputs, x.tokens);
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) sums.values[i] += products.sums[0][0][i];
}

template <class T>
__device__ void multiply_int8(TileSums& sums, const char* codes, const char* groups, const TileInputs<T>& x) {
  using Reader = Int8Weights<T>;
  const auto* pairs = reinterpret_cast<const typename Reader::GroupPair*>(groups) + warp::quad();
  multiply_codes<Reader>(sums, codes, x, [&](auto& step, unsigned input) {
    step.groups = pairs[input / Int8Group::size * warp::quads];
  });
}

template <int GroupSize, class T>
__device__ void multiply_int4(TileSums& sums, const char* codes, const char* groups, const TileInputs<T>& x) {
  using Reader = warp::Int4Weights<T, true, false, (GroupSize < Int4Shape::tile_columns)>;
  const auto* pairs = reinterpret_cast<const typename Reader::GroupPair*>(groups) + warp::quad();
  multiply_codes<Reader>(sums, codes, x, [&](auto& step, unsigned input) {
    step.groups[0] = pairs[input / GroupSize * warp::quads];
    // A group past the last meets tokens of zero.
    if constexpr (Reader::step_groups == 2)
      step.groups[1] = pairs[::min(static_cast<int>(input) + GroupSize, x.end - 1) / GroupSize * warp::quads];
  });
}

}  // namespace microgpt::detail
