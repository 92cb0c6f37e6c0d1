#pragma once

#include <cstdint>

#include "microgpt_cuda/core/pack.cuh"

namespace microgpt::detail {

/// A pack from any address, on its way to registers. Each load of an element would take the L1 cache as long
/// as a load of 16 bytes. So it comes as the two aligned packs that it lies across.
template <class T>
class StraddlingPack {
 public:
  StraddlingPack() = default;

  /// The elements of `row` from `column` on, with zeros after its last. It reads nothing outside the row.
  __device__ StraddlingPack(const T* row, int column, int columns) {
    const T* from = row + column;
    if (column >= pack_size<T> && column + 2 * pack_size<T> <= columns) {
      offset_ = static_cast<int>(reinterpret_cast<std::uintptr_t>(from) % pack_bytes);
      const auto* packs = reinterpret_cast<const Pack<T>*>(reinterpret_cast<const char*>(from) - offset_);
      low_ = packs[0];
      high_ = packs[1];
    } else {
      low_ = Pack<T>::load_elements(from, columns - column);
    }
  }

  /// Shifts by 8 bytes, by 4 and by 2, since an index that is no constant would leave the registers.
  __device__ explicit operator Pack<T>() const {
    std::uint32_t words[6];
    const auto word = [&](int i) { return i < 4 ? low_.words[i] : high_.words[i - 4]; };
#pragma unroll
    for (int i = 0; i < 6; ++i) words[i] = (offset_ & 8) != 0 ? word(i + 2) : word(i);
#pragma unroll
    for (int i = 0; i < 5; ++i) words[i] = (offset_ & 4) != 0 ? words[i + 1] : words[i];
    Pack<T> pack;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      pack.words[i] = __byte_perm(words[i], words[i + 1], (offset_ & 2) != 0 ? 0x5432 : 0x3210);
    return pack;
  }

 private:
  Pack<T> low_ = {};
  Pack<T> high_ = {};
  int offset_ = 0;  // in bytes
};

}  // namespace microgpt::detail
