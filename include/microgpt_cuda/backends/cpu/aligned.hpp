#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace microgpt::detail::cpu {

/// What is read in whole vectors is aligned to this many bytes, so that no load spans two cache lines.
inline constexpr std::size_t cache_line = 64;

struct AlignedDelete {
  void operator()(void* memory) const { ::operator delete(memory, std::align_val_t{cache_line}); }
};

template <class T>
using AlignedArray = std::unique_ptr<T, AlignedDelete>;

template <class T>
AlignedArray<T> aligned_zeros(std::size_t count) {
  AlignedArray<T> array(static_cast<T*>(::operator new(count * sizeof(T), std::align_val_t{cache_line})));
  std::uninitialized_value_construct_n(array.get(), count);
  return array;
}

}  // namespace microgpt::detail::cpu
