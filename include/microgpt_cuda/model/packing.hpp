#pragma once

#include <cstdint>

#include "microgpt_cuda/core/format.hpp"
#include "microgpt_cuda/core/int8.hpp"

namespace microgpt::detail {

/// 32 neighbours in a row, each of which is exactly `scale` x its code.
struct CodedGroup {
  /// In a group that `Format::w4g32` holds, the codes run from minus this to 7.
  static constexpr int int4_zero = 8;

  Half scale;
  std::int8_t codes[Int8Group::size];
};

/// How a file packs each row of a matrix into blocks, which may lie at any alignment.
struct Packing {
  static constexpr int most_weights = 256;

  const char* name;
  int weights;   ///< in a block
  int bytes;     ///< of a block
  Format exact;  ///< the narrowest format that holds it without loss
  void (*decode)(const char* block, float* weights);
  CodedGroup (*group)(const char* block);  ///< null where `exact` is dense; otherwise a block is one group
  int scales_at = 0;  ///< where a block's f16 scales start, which are all that can make a weight NaN
  int scales = 1;
};

}  // namespace microgpt::detail
