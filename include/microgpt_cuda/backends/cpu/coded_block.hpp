#pragma once

namespace microgpt::detail::cpu {

/// One group of codes for each of a band's outputs. It starts as zeros, and each output is set once. Each
/// number of bits has a header that defines it, with:
///
///   inputs   the group's size
///   round    gives an output the codes nearest to so many weights
///   keep     gives it a file's own codes, where a group is as long as the file's
///   weight   one weight
///   load     a vector of them, as `Strided::load`
template <int Bits, int GroupSize>
class CodedBlock;

}  // namespace microgpt::detail::cpu
