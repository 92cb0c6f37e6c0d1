#pragma once

namespace microgpt {

/// How drivers keep a matrix, from the narrowest to the widest. Kernels know these and no others.
enum class Format {
  w4,     ///< 4-bit codes in groups of 128, as in int4.hpp
  w4g32,  ///< the same in groups of 32
  w8,     ///< 8-bit codes in groups of 32, as in int8.hpp
  dense,  ///< elements of the model's type
};

/// The name that the command line uses.
constexpr const char* name(Format format) {
  switch (format) {
    case Format::w4:
      return "w4";
    case Format::w4g32:
      return "w4g32";
    case Format::w8:
      return "w8";
    case Format::dense:
      return "dense";
  }
  return "unknown";
}

namespace detail {

/// How many neighbours in a row share a scale, in any format but `dense`.
constexpr int group_size(Format format) { return format == Format::w4 ? 128 : 32; }

}  // namespace detail
}  // namespace microgpt
