#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "microgpt_cuda/backends/cpu/aligned.hpp"
#include "microgpt_cuda/backends/cpu/tile.hpp"
#include "microgpt_cuda/model/config.hpp"

namespace microgpt::detail::cpu {

/// The keys and values of all sequences, in f32. A page holds `page_size` positions of one sequence, for
/// every layer and KV head, and takes no memory until it is first written.
class Cache {
 public:
  static constexpr int page_size = 16;

  explicit Cache(const Config& config)
      : head_size_(config.head_size()),
        kv_heads_(config.kv_heads()),
        page_floats_(static_cast<std::size_t>(config.cache_width()) * page_size) {}

  /// Has at least that many pages from now on, and keeps what they hold.
  void grow(int pages) { pages_.resize(std::max<std::size_t>(pages_.size(), pages)); }

  /// Copies a whole page, of all layers.
  void copy(int from, int to) {
    if (from == to || !pages_[from]) return;
    allocate(to);
    std::copy_n(pages_[from].get(), page_floats_, pages_[to].get());
  }

  /// Gives a page its memory, if it has none yet. The functions below need that.
  void allocate(int page) {
    if (!pages_[page]) pages_[page] = aligned_zeros<float>(page_floats_ + band_size);
  }

  /// [head_size, page_size], so that a query's scores for a page lie side by side in vector registers.
  float* keys(int page, int layer, int kv_head) const {
    return pages_[page].get() + (static_cast<std::size_t>(layer) * kv_heads_ + kv_head) * 2 * head_floats();
  }

  /// [page_size, head_size]. A whole band may be read from any element, even the last.
  float* values(int page, int layer, int kv_head) const { return keys(page, layer, kv_head) + head_floats(); }

  /// Writes one position, whose `key` and `value` are [kv_heads, head_size].
  void write(int page, int slot, int layer, const float* key, const float* value) {
    for (int head = 0; head < kv_heads_; ++head, key += head_size_, value += head_size_) {
      float* column = keys(page, layer, head) + slot;
      for (int i = 0; i < head_size_; ++i) column[i * page_size] = key[i];
      std::copy_n(value, head_size_, values(page, layer, head) + slot * head_size_);
    }
  }

 private:
  int head_floats() const { return page_size * head_size_; }

  int head_size_;
  int kv_heads_;
  std::size_t page_floats_;
  std::vector<AlignedArray<float>> pages_;
};

}  // namespace microgpt::detail::cpu
