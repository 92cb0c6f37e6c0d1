// ops::linear_w4, beside a GEMV that dequantises each weight as it goes, and ops::linear in f16.
#include "microgpt_cuda/ops/linear_w4.cuh"
#include "projection.cuh"

namespace bench {

struct RandomCodes {
  __device__ std::uint32_t operator()(PhiloxWords bits) const { return bits.x; }
};

/// Any zero, and a scale from `lowest_scale` to twice that.
struct RandomGroups {
  float lowest_scale;

  __device__ std::uint32_t operator()(PhiloxWords bits) const {
    const float scale = rounded_to<BFloat16>(lowest_scale * (1 + static_cast<float>(bits.x) * 0x1p-32F));
    return detail::bit_cast<std::uint32_t>(scale) | (bits.y & 15U);
  }
};

MICROGPT_HOST_DEVICE inline float dequantize(std::uint32_t word, int input, Int4Group group) {
  const auto code = static_cast<int>(word >> Int4Shape::code_shift(input) & 15U);
  return group.scale() * static_cast<float>(code - static_cast<int>(group.zero()));
}

/// A lane takes a word at a time. The number of inputs is a multiple of a word's.
struct Int4Rows {
  static constexpr int word_codes = 8;

  Int4View weights;

  template <class Visit>
  __device__ void for_each(int output, Visit visit) const {
    const Int4Shape shape = weights.shape;
    for (int first = warp::lane() * word_codes; first < shape.columns; first += warp::size * word_codes) {
      const std::uint32_t word = weights.codes[shape.code_word(output, first)];
      const Int4Group group{weights.groups[shape.group_word(output, first / shape.group_size)]};
#pragma unroll
      for (int i = 0; i < word_codes; ++i) visit(first + i, dequantize(word, i, group));
    }
  }
};

namespace {

template <class T>
OperatorTimes measure_as(const W4Shape& shape) {
  const Int4Shape packed{shape.n, shape.k, shape.group_size};
  const int sets = sets_for(sizeof(std::uint32_t) * (packed.code_words() + packed.group_words()));
  // A row of these holds a row of tiles.
  constexpr int tile_rows = Int4Shape::tile_rows;
  const int tiles = pieces(shape.n, tile_rows);
  const Sets<std::uint32_t> codes(sets, tiles, static_cast<int>(packed.code_words() / tiles), RandomCodes{});
  const Sets<std::uint32_t> groups(sets, tiles, static_cast<int>(packed.group_words() / tiles),
                                   RandomGroups{0.1F / std::sqrt(static_cast<float>(shape.k))});
  const Sets<T> x(sets, shape.m, shape.k, Normal<T>{});
  const Sets<T> out(sets, shape.m, shape.n);
  const auto op = [&](int set) {
    return ops::LinearW4<T>{out[set], x[set], {codes[set].data, groups[set].data, packed}};
  };

  const Trial trial = projection_trial(sets, out, x, [&](int output) {
    const std::vector<double> code_words = codes.row(output / tile_rows);
    const std::vector<double> group_words = groups.row(output / tile_rows);
    std::vector<double> weights(shape.k);
    for (int input = 0; input < shape.k; ++input) {
      const double word = code_words[packed.code_word(output % tile_rows, input)];
      const double group = group_words[packed.group_word(output % tile_rows, input / shape.group_size)];
      weights[input] =
          dequantize(static_cast<std::uint32_t>(word), input, {static_cast<std::uint32_t>(group)});
    }
    return weights;
  });
  OperatorTimes times = time_operator(
      trial, codes.bytes() + groups.bytes() + x.bytes() + out.bytes(), ops::workspace_bytes(op(0)),
      [&](int set, const ops::Context& context) { ops::linear_w4(op(set), context); });
  const Call plain = [&](int set, cudaStream_t stream) {
    launch_warp_per_output(op(set).out, op(set).x, Int4Rows{op(set).weights}, stream);
  };
  times.peers.push_back(time_peer(trial, "plain", {plain}));
  const OperatorTimes dense =
      measure(LinearShape{Type::f16, shape.m, shape.n, shape.k}, /*with_peers=*/false);
  times.peers.push_back({"dense f16", median(dense.microseconds), ""});
  return times;
}

}  // namespace

OperatorTimes measure(const W4Shape& shape) {
  return shape.type == Type::bf16 ? measure_as<BFloat16>(shape) : measure_as<Half>(shape);
}

}  // namespace bench
