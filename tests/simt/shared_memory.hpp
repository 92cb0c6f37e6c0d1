#pragma once

#include <cstddef>
#include <vector>

namespace simt {

/// The most that a block may have, as on an H100.
inline constexpr std::size_t max_shared_bytes = std::size_t{227} * 1024;

/// The shared memory of blocks that are alive at once. Kernels find it in one array, so the blocks take turns
/// there. Only one of these may be in use at a time.
class SharedMemory {
 public:
  /// Gives each block `bytes` of NaN, with ASan's guard after them.
  SharedMemory(int blocks, std::size_t bytes);

  /// Puts the bytes of `block` where kernels find them.
  void switch_to(int block);

 private:
  std::size_t bytes_;
  std::vector<std::vector<char>> set_aside_;
  int current_ = 0;
};

}  // namespace simt
