#pragma once

#include <cstddef>
#include <utility>

#include "microgpt_cuda/backends/operators/weights.cuh"
#include "microgpt_cuda/core/paged_cache.hpp"
#include "microgpt_cuda/runtime/pages.hpp"

namespace microgpt::detail::operators {

/// A block takes one layer's keys or values, and copies a page of them as `count` packs.
template <class = void>
__global__ void copy_page_kernel(float4* pool, std::ptrdiff_t stride, int count, int from, int to) {
  const MatrixView<float4> pages{pool + blockIdx.x * stride, 0, count};
  for (int i = block::thread(); i < count; i += block::threads()) pages.row(to)[i] = pages.row(from)[i];
}

/// The GPU memory behind the pages.
template <class T>
class MICROGPT_LOCAL Cache {
 public:
  explicit Cache(const Config& config) : config_(config), page_(page_size * config.kv_width()) {}

  std::size_t page_bytes() const { return sizeof(T) * page_size * config_.cache_width(); }

  /// As PageStore::resize_pages.
  void resize(int pages, cudaStream_t stream) {
    Buffer<T> pool;
    allocate_or_explain(pages * page_bytes(), "the KV cache needs",
                        "ask for fewer tokens, a shorter context or fewer streams",
                        [&] { pool.make_room(pages * page_bytes() / sizeof(T)); });
    if (pages > 0)
      fill_bytes(pool.data(), 0xff, pool.size(), stream);  // NaN, so that no early read goes unseen
    for (int part = 0; part < 2 * config_.layers && pages > 0 && pages_ > 0; ++part)
      copy(pool.data() + part * stride_of(pages), pool_.data() + part * stride(), stride(), stream);
    synchronize(stream);
    pool_ = std::move(pool);
    pages_ = pages;
  }

  void copy_page(int from, int to, cudaStream_t stream) const {
    launch(copy_page_kernel<>, {2 * config_.layers, 256, 0, stream}, reinterpret_cast<float4*>(pool_.data()),
           stride() / pack_size<T>, page_ / pack_size<T>, from, to);
  }

  /// `table` is in GPU memory.
  PagedCache<T> layer(int index, MatrixView<const int> table) const {
    T* keys = pool_.data() + 2 * index * stride();
    return {{keys, pages_, page_},
            {keys + stride(), pages_, page_},
            table,
            page_size,
            config_.kv_heads(),
            config_.head_size(),
            PageLayout::hnd};
  }

  /// Elements from a layer's keys to its values, and from those to the next layer's keys.
  std::ptrdiff_t stride() const { return stride_of(pages_); }

 private:
  std::ptrdiff_t stride_of(int pages) const { return static_cast<std::ptrdiff_t>(pages) * page_; }

  const Config& config_;
  int page_;        // elements
  Buffer<T> pool_;  // [layers, keys and values, pages]
  int pages_ = 0;
};

}  // namespace microgpt::detail::operators
