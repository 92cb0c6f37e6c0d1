#pragma once

#include "microgpt_cuda/core/matrix_view.hpp"

namespace microgpt {

/// The order inside a page.
enum class PageLayout {
  nhd,  ///< [page_size, heads, head_size]
  hnd,  ///< [heads, page_size, head_size]
};

namespace detail {

/// Whether a position's heads lie together, and not a head's positions.
MICROGPT_HOST_DEVICE constexpr bool keeps_heads_together(PageLayout layout) {
  switch (layout) {
    case PageLayout::nhd:
      return true;
    case PageLayout::hnd:
      break;
  }
  return false;
}

}  // namespace detail

/// A view of one layer's keys and values, in pages that a table hands out to sequences.
template <class T>
struct PagedCache {
  MatrixView<T> keys = {};           ///< a page in each row
  MatrixView<T> values = {};         ///< the same. Its rows may lie between those of `keys`
  MatrixView<const int> table = {};  ///< [sequences, pages of each]: the page for each `page_size` positions
  int page_size = 16;
  int heads = 0;
  int head_size = 0;
  PageLayout layout = PageLayout::nhd;

  /// The page that holds a position, or -1 where the table gives it none of this cache's.
  MICROGPT_HOST_DEVICE int page(int sequence, int position) const {
    if (sequence < 0 || sequence >= table.rows || position < 0 || position / page_size >= table.columns)
      return -1;
    const int found = table.row(sequence)[position / page_size];
    return found >= 0 && found < keys.rows ? found : -1;
  }

  /// Where a head starts in that page.
  MICROGPT_HOST_DEVICE int offset(int position, int head) const {
    const int slot = position % page_size;
    return (detail::keeps_heads_together(layout) ? slot * heads + head : head * page_size + slot) * head_size;
  }
};

/// One head of one sequence, for reading. A position that the table gives no page reads page 0.
template <class T>
struct CachedHead {
  struct Slot {
    const T* key;
    const T* value;
  };

  const PagedCache<T>& cache;
  int sequence;
  int head;

  MICROGPT_HOST_DEVICE Slot at(int position) const {
    const int found = cache.page(sequence, position);
    const int page = found < 0 ? 0 : found;
    const int offset = cache.offset(position, head);
    return {cache.keys.row(page) + offset, cache.values.row(page) + offset};
  }

  /// Elements from one position to the next, inside a page.
  MICROGPT_HOST_DEVICE int stride() const {
    return (detail::keeps_heads_together(cache.layout) ? cache.heads : 1) * cache.head_size;
  }
};

}  // namespace microgpt
