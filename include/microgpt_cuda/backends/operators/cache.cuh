#pragma once

#include <algorithm>
#include <cstddef>
#include <tuple>
#include <vector>

#include "microgpt_cuda/backends/operators/weights.cuh"
#include "microgpt_cuda/core/paged_cache.hpp"

namespace microgpt::detail::operators {

/// The keys and values of some sequences, each of which gets the pages that its own length needs.
template <class T>
class MICROGPT_LOCAL Cache {
 public:
  static constexpr int page_size = 16;

  explicit Cache(const Config& config) : config_(config) {}

  /// Forgets everything, and makes room for a sequence of each of `lengths`.
  void assign(const std::vector<int>& lengths, cudaStream_t stream) {
    sequences_ = static_cast<int>(lengths.size());
    // Rounded up, so that requests of about one size have one layout.
    columns_ = round_up(pieces(*std::max_element(lengths.begin(), lengths.end()), page_size), 16);
    std::vector<int> table(static_cast<std::size_t>(sequences_) * columns_, -1);
    int pages = 0;
    for (int sequence = 0; sequence < sequences_; ++sequence) {
      for (int i = 0; i < pieces(lengths[sequence], page_size); ++i) table[sequence * columns_ + i] = pages++;
    }
    if (pages > pages_) grow(pages, stream);
    table_.make_room(table.size());
    copy(table_.data(), table.data(), table.size(), stream);
  }

  PagedCache<T> layer(int index) const {
    const int page = page_size * config_.kv_width();
    T* keys = pool_.data() + index * layer_stride();
    return {{keys, pages_, page},
            {keys + static_cast<std::size_t>(pages_) * page, pages_, page},
            {table_.data(), sequences_, columns_},
            page_size,
            config_.kv_heads(),
            config_.head_size(),
            PageLayout::hnd};
  }

  /// Elements from one layer's keys or values to the next's.
  std::ptrdiff_t layer_stride() const { return std::ptrdiff_t{2} * pages_ * page_size * config_.kv_width(); }

  /// What a captured graph depends on.
  auto layout() const { return std::tuple{pool_.data(), pages_, table_.data(), sequences_, columns_}; }

 private:
  void grow(int pages, cudaStream_t stream) {
    const std::size_t size = static_cast<std::size_t>(pages) * page_size * config_.cache_width();
    pool_ = {};
    pages_ = 0;
    allocate_or_explain(size * sizeof(T), "the KV cache needs",
                        "ask for fewer tokens, a shorter context or fewer streams",
                        [&] { pool_.make_room(size); });
    pages_ = pages;
    fill_bytes(pool_.data(), 0xff, size, stream);  // NaN, so that reading a slot too soon cannot go unseen
  }

  const Config& config_;
  Buffer<T> pool_;  // [layers, keys and values, pages]
  Buffer<int> table_;
  int pages_ = 0;
  int sequences_ = 0;
  int columns_ = 0;
};

}  // namespace microgpt::detail::operators
