// GGUF's quantised blocks. Each struct is a block as it is stored, and says what its weights are.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "microgpt_cuda/core/elements.hpp"
#include "microgpt_cuda/model/packing.hpp"

namespace microgpt::detail::gguf {

/// Field `index` of an array of `Bits`-bit fields. Each `Run` neighbours lie in `Run` bytes, one to a byte,
/// and the next `Run` lie in the next higher bits of the same bytes, until those are full.
template <int Bits, int Run>
int bit_field(const std::uint8_t* bytes, int index) {
  constexpr int runs_in_a_byte = 8 / Bits;
  const int run = index / Run;
  return bytes[run / runs_in_a_byte * Run + index % Run] >> (run % runs_in_a_byte * Bits) & ((1 << Bits) - 1);
}

// 32 weights, each of which is `scale` x `code(i)`.

struct Q8Block {
  Half scale;
  std::int8_t codes[32];

  int code(int i) const { return codes[i]; }
};

struct Q4Block {
  Half scale;
  std::uint8_t codes[16];

  int code(int i) const { return bit_field<4, 16>(codes, i) - CodedGroup::int4_zero; }
};

struct Q5Block {
  Half scale;
  std::uint8_t high[4];
  std::uint8_t low[16];

  int code(int i) const { return (bit_field<1, 1>(high, i) << 4 | bit_field<4, 16>(low, i)) - 16; }
};

/// Its sixteen levels lie closer together near zero.
struct NonlinearQ4Block {
  static constexpr int levels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

  Half scale;
  std::uint8_t indices[16];

  int code(int i) const { return levels[bit_field<4, 16>(indices, i)]; }
};

// Blocks whose weights come in runs of `run`, each with a step and an offset: step x `code(i)` + offset.

struct Steps {
  float step;
  float offset;
};

struct OffsetQ4Block {
  static constexpr int size = 32;
  static constexpr int run = 32;

  Half scales[2];  ///< the step and the offset
  std::uint8_t codes[16];

  Steps steps(int /*run*/) const { return {to_float(scales[0]), to_float(scales[1])}; }
  int code(int i) const { return bit_field<4, 16>(codes, i); }
};

struct OffsetQ5Block {
  static constexpr int size = 32;
  static constexpr int run = 32;

  Half scales[2];  ///< the step and the offset
  std::uint8_t high[4];
  std::uint8_t low[16];

  Steps steps(int /*run*/) const { return {to_float(scales[0]), to_float(scales[1])}; }
  int code(int i) const { return bit_field<1, 1>(high, i) << 4 | bit_field<4, 16>(low, i); }
};

/// The steps of one of eight runs, which are 6-bit multiples of a block's two `scales`. Runs 0 to 3 have the
/// low bits of the first eight of `multiples`. The others have the last four, and the bits that are left.
inline Steps six_bit_steps(const Half (&scales)[2], const std::uint8_t (&multiples)[12], int run) {
  const auto scaled = [&](int which) {
    const int shared = multiples[4 * which + run % 4];
    const int multiple = run < 4 ? shared & 63 : (shared >> 6) << 4 | (multiples[4 + run] >> 4 * which & 15);
    return to_float(scales[which]) * static_cast<float>(multiple);
  };
  return {scaled(0), -scaled(1)};
}

struct SuperQ4Block {
  static constexpr int size = 256;
  static constexpr int run = 32;

  Half scales[2];
  std::uint8_t multiples[12];
  std::uint8_t codes[128];

  Steps steps(int index) const { return six_bit_steps(scales, multiples, index); }
  int code(int i) const { return bit_field<4, 32>(codes, i); }
};

struct SuperQ5Block {
  static constexpr int size = 256;
  static constexpr int run = 32;

  Half scales[2];
  std::uint8_t multiples[12];
  std::uint8_t high[32];
  std::uint8_t low[128];

  Steps steps(int index) const { return six_bit_steps(scales, multiples, index); }
  int code(int i) const { return bit_field<1, 32>(high, i) << 4 | bit_field<4, 32>(low, i); }
};

struct SuperQ6Block {
  static constexpr int size = 256;
  static constexpr int run = 16;

  std::uint8_t low[128];
  std::uint8_t high[64];
  std::int8_t multiples[16];
  Half scales[1];

  Steps steps(int index) const { return {to_float(scales[0]) * static_cast<float>(multiples[index]), 0}; }
  int code(int i) const { return (bit_field<2, 32>(high, i) << 4 | bit_field<4, 64>(low, i)) - 32; }
};

template <class Block>
Block block_at(const char* bytes) {
  Block block;
  std::memcpy(&block, bytes, sizeof block);
  return block;
}

template <class Block>
CodedGroup group_of(const char* bytes) {
  const auto block = block_at<Block>(bytes);
  CodedGroup group{block.scale, {}};
  for (int i = 0; i < Int8Group::size; ++i) group.codes[i] = static_cast<std::int8_t>(block.code(i));
  return group;
}

template <class Block>
void decode_group(const char* bytes, float* weights) {
  const CodedGroup group = group_of<Block>(bytes);
  const float scale = to_float(group.scale);
  for (int i = 0; i < Int8Group::size; ++i) weights[i] = scale * static_cast<float>(group.codes[i]);
}

template <class Block>
void decode_runs(const char* bytes, float* weights) {
  const auto block = block_at<Block>(bytes);
  for (int first = 0; first < Block::size; first += Block::run) {
    const auto [step, offset] = block.steps(first / Block::run);
    for (int i = first; i < first + Block::run; ++i)
      weights[i] = step * static_cast<float>(block.code(i)) + offset;
  }
}

template <class Block>
constexpr Packing group_packing(const char* name, Format exact) {
  return {name, Int8Group::size, sizeof(Block), exact, decode_group<Block>, group_of<Block>};
}

template <class Block>
constexpr Packing runs_packing(const char* name) {
  constexpr int scales = sizeof(Block::scales) / sizeof(Half);
  return {
      name,  Block::size, sizeof(Block), Format::dense, decode_runs<Block>, nullptr, offsetof(Block, scales),
      scales};
}

inline constexpr Packing packings[] = {
    group_packing<Q8Block>("Q8_0", Format::w8), group_packing<Q4Block>("Q4_0", Format::w4g32),
    group_packing<Q5Block>("Q5_0", Format::w8), group_packing<NonlinearQ4Block>("IQ4_NL", Format::w8),
    runs_packing<OffsetQ4Block>("Q4_1"),        runs_packing<OffsetQ5Block>("Q5_1"),
    runs_packing<SuperQ4Block>("Q4_K"),         runs_packing<SuperQ5Block>("Q5_K"),
    runs_packing<SuperQ6Block>("Q6_K")};

}  // namespace microgpt::detail::gguf
