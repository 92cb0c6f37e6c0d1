// The formats of weights. Every backend goes by a format's `Coding`, and names none but `dense`.
#pragma once

#include <cstddef>

#include "microgpt_cuda/core/size.hpp"

namespace microgpt {

/// How drivers keep a matrix, from the narrowest to the widest. Kernels know these and no others.
enum class Format {
  w4,     ///< 4-bit codes in groups of 128, as in int4.hpp
  w4g32,  ///< the same in groups of 32
  w8,     ///< 8-bit codes in groups of 32, as in int8.hpp
  dense,  ///< elements of the model's type
};

namespace detail {

struct Coding {
  const char* name;
  int bits = 0;         ///< of a code
  int group_size = 0;   ///< how many neighbours in a row share a scale
  int group_bytes = 0;  ///< of that scale, with any zero

  /// On a GPU, codes lie in tiles that give each of a warp's lanes 16 bytes.
  static constexpr int tile_bytes = 512;
  static constexpr int tile_rows = 16;
  constexpr int tile_columns() const { return 8 * tile_bytes / (tile_rows * bits); }

  /// Of the codes and of the scales of a band, which is `tile_rows` rows.
  constexpr int code_bytes(int columns) const { return pieces(columns, tile_columns()) * tile_bytes; }
  constexpr int scale_bytes(int columns) const {
    return pieces(columns, group_size) * tile_rows * group_bytes;
  }

  /// Of a whole matrix.
  constexpr std::size_t bytes(int rows, int columns) const {
    return static_cast<std::size_t>(pieces(rows, tile_rows)) * (code_bytes(columns) + scale_bytes(columns));
  }
};

MICROGPT_HOST_DEVICE constexpr Coding coding(Format format) {
  switch (format) {
    case Format::w4:
      return {"w4", 4, 128, 4};
    case Format::w4g32:
      return {"w4g32", 4, 32, 4};
    case Format::w8:
      return {"w8", 8, 32, 2};
    case Format::dense:
      return {"dense"};
  }
  return {"unknown"};
}

/// The formats before `dense`, which keep weights as codes.
inline constexpr int coded_formats = static_cast<int>(Format::dense);

/// Calls `use(Fixed<bits>, Fixed<group_size>)`, unless the format is `dense`. So a backend that lacks code
/// for some format fails to compile.
MICROGPT_RUNS_AS_ITS_ARGUMENT
template <int Index = 0, class Use>
MICROGPT_HOST_DEVICE MICROGPT_INLINE inline void with_codes(Format format, const Use& use) {
  if constexpr (Index < coded_formats) {
    constexpr auto candidate = static_cast<Format>(Index);
    if (format != candidate) return with_codes<Index + 1>(format, use);
    use(Fixed<coding(candidate).bits>{}, Fixed<coding(candidate).group_size>{});
  }
}

}  // namespace detail

/// The name that the command line uses.
constexpr const char* name(Format format) { return detail::coding(format).name; }

}  // namespace microgpt
