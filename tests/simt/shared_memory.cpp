#include "simt/shared_memory.hpp"

#include <sanitizer/asan_interface.h>

#include <algorithm>

#include "simt/device.hpp"

namespace microgpt::detail {
float4 dynamic_shared_memory[simt::max_shared_bytes / sizeof(float4)];  // core/launch.cuh declares it
}

namespace simt {
namespace {

char* visible() { return reinterpret_cast<char*>(microgpt::detail::dynamic_shared_memory); }

}  // namespace

SharedMemory::SharedMemory(int blocks, std::size_t bytes) : bytes_(bytes) {
  ASAN_UNPOISON_MEMORY_REGION(visible(), max_shared_bytes);
  std::fill_n(visible(), bytes, '\xff');
  ASAN_POISON_MEMORY_REGION(visible() + bytes, max_shared_bytes - bytes);
  if (blocks > 1) set_aside_.assign(blocks, std::vector<char>(visible(), visible() + bytes));
}

void SharedMemory::switch_to(int block) {
  if (block == current_) return;
  std::copy_n(visible(), bytes_, set_aside_[current_].data());
  std::copy_n(set_aside_[block].data(), bytes_, visible());
  current_ = block;
}

}  // namespace simt
