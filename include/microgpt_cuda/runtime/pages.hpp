// The one owner of the KV cache. A page is free, held by some sequences, or idle: held by none, but still in
// the index for a later prompt that starts the same way. A backend has the memory, and sees only tables.
#pragma once

#include <algorithm>
#include <climits>
#include <cstdint>
#include <list>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/size.hpp"
#include "microgpt_cuda/runtime/prefix_index.hpp"

namespace microgpt::detail {

/// The memory behind the pages. Its calls take effect in order with the steps.
class PageStore {
 public:
  PageStore() = default;
  PageStore(const PageStore&) = delete;
  PageStore& operator=(const PageStore&) = delete;
  virtual ~PageStore() = default;

  /// To more pages, keeping those that it has, or to none. If it throws a DeviceError, nothing has changed.
  virtual void resize_pages(int count) = 0;
  virtual void copy_page(int from, int to) = 0;
};

struct PageBudget {
  int at_start = 0;    ///< that the store has
  int roomy = 0;       ///< below this many, the store grows sooner than an idle page is forgotten
  int most = INT_MAX;  ///< that may be used

  /// For pages of `page_bytes`, in memory of `most_bytes`.
  static PageBudget of(std::int64_t page_bytes, std::int64_t most_bytes) {
    constexpr std::int64_t roomy_bytes = 512 << 20;
    constexpr std::int64_t most_pages = INT_MAX / page_size;
    return {0, static_cast<int>(std::min<std::int64_t>(roomy_bytes / page_bytes, 1 << 14)),
            static_cast<int>(std::min(most_bytes / page_bytes, most_pages))};
  }
};

/// A sequence's page for each `page_size` positions.
using PageTable = std::vector<int>;

class Pages {
 public:
  Pages(PageStore& store, PageBudget budget) : store_(store), budget_(budget) {
    add_pages(std::min(budget.at_start, budget.most));
  }

  int size() const { return static_cast<int>(pages_.size()); }
  int held() const { return size() - static_cast<int>(free_.size() + idle_.size()); }
  int idle() const { return static_cast<int>(idle_.size()); }
  int most() const { return budget_.most; }

  /// Makes room for so many more idle pages, or with a negative `count` gives it back.
  void keep_more(int count) { kept_for_sessions_ += count; }

  /// Lets `table`'s sequence write positions `first` to `end` - 1. If others can read the page of `first`,
  /// the sequence gets a copy. False, with no change, where there are too few pages.
  bool extend(PageTable& table, int first, int end) {
    const int added = std::max(0, pieces(end, page_size) - static_cast<int>(table.size()));
    const int slot = first / page_size;
    const int page = slot < static_cast<int>(table.size()) ? table[slot] : -1;
    const bool shared = page >= 0 && pages_[page].holders > 1;
    const bool findable = page >= 0 && first % page_size < index_.filled(page);
    const bool copies = shared || findable;
    if (make_free(added + (copies ? 1 : 0))) {
      if (copies) table[slot] = copy_of(page);
    } else if (findable && !shared && make_free(added)) {
      index_.remove(page);
    } else {
      return false;
    }
    for (int i = 0; i < added; ++i) table.push_back(take());
    return true;
  }

  /// The same for positions that may never be written, so it forgets no idle page for them.
  bool extend_ahead(PageTable& table, int first, int end) {
    const int missing = pieces(end, page_size) - static_cast<int>(table.size() + free_.size());
    return (missing <= 0 || (is_small() && grow_by(missing))) && extend(table, first, end);
  }

  /// Another table with the first `length` positions of `table`.
  PageTable fork(const PageTable& table, int length) {
    PageTable copy(table.begin(), table.begin() + pieces(length, page_size));
    for (const int page : copy) hold(page);
    return copy;
  }

  /// Lets go of the pages past `length` positions. The last goes first, so it is also the first forgotten.
  void truncate(PageTable& table, int length) {
    for (; static_cast<int>(table.size()) > pieces(length, page_size); table.pop_back()) let_go(table.back());
  }

  /// Lets `reuse` find the first `length` positions of `table`, which hold `ids`.
  void publish(const PageTable& table, const int* ids, int length) {
    PrefixIndex::Prefix prefix = PrefixIndex::empty_prefix;
    for (int first = 0; first < length; first += page_size) {
      const int count = std::min(page_size, length - first);
      PrefixIndex::Match match = index_.find(prefix, ids + first, count);
      if (match.count < count) {
        match.page = index_.remove(table[first / page_size]);
        if (const int replaced = index_.add(match.page, prefix, ids + first, count); replaced >= 0)
          touch(replaced);
      }
      touch(match.page);
      prefix = index_.prefix_through(match.page);
    }
  }

  /// Fills an empty `table` with the pages of the longest known start of `length` ids, and returns its
  /// length.
  int reuse(PageTable& table, const int* ids, int length) {
    int found = 0;
    for (PrefixIndex::Prefix prefix = PrefixIndex::empty_prefix; found % page_size == 0 && found < length;) {
      const auto [page, count] = index_.find(prefix, ids + found, std::min(page_size, length - found));
      if (count == 0) break;
      hold(page);
      table.push_back(page);
      found += count;
      prefix = index_.prefix_through(page);
    }
    return found;
  }

  /// Growing needs the old memory and the new at once. Where no page is held, this gives up the old first,
  /// and takes room for up to `wanted` positions. Throws a DeviceError if there is none for those `needed`.
  void start_over(int needed, int wanted) {
    const int least = pieces(needed, page_size);
    if (least > budget_.most) {
      throw DeviceError(message("the KV cache needs room for ", needed, " tokens, and memory holds ",
                                budget_.most * page_size, "; ask for fewer tokens"));
    }
    store_.resize_pages(0);
    pages_.clear();
    free_.clear();
    idle_.clear();
    index_ = {};
    grow_to(least, std::min(pieces(wanted, page_size), budget_.most));
  }

 private:
  struct Page {
    int holders = 0;
    std::list<int>::iterator place;  // among the idle ones, if it is one
  };

  void add_pages(int new_size) {
    for (int page = new_size - 1; page >= size(); --page) free_.push_back(page);
    pages_.resize(new_size);
  }

  bool make_free(int count) {
    const auto missing = [&] { return count - static_cast<int>(free_.size()); };
    if (missing() <= 0) return true;
    const int beyond_idle = missing() - static_cast<int>(idle_.size());
    if (is_small() && grow_by(missing())) return true;
    if (beyond_idle > 0 && !grow_by(beyond_idle)) return false;
    while (missing() > 0) touch(index_.remove(idle_.front()));
    return true;
  }

  bool is_small() const { return size() < budget_.roomy + kept_for_sessions_; }

  /// Each growth copies the cache, so it doubles. Once memory has cut that short, it stays as it is until no
  /// page is held.
  bool grow_by(int count) try {
    if (count > budget_.most - size() || (cramped_ && held() > 0)) return false;
    const int limit =
        is_small()
            ? static_cast<int>(std::min<std::int64_t>(budget_.roomy + kept_for_sessions_, budget_.most))
            : budget_.most;
    grow_to(size() + count, std::max(size() + count, size() + std::min(size(), limit - size())));
    return true;
  } catch (const DeviceError&) {
    return false;
  }

  /// To as many of `wanted` pages as memory allows. Throws a DeviceError if that is not the `least`.
  void grow_to(int least, int wanted) {
    cramped_ = false;
    for (int spare = wanted - least;; spare /= 2) {
      try {
        store_.resize_pages(least + spare);
        return add_pages(least + spare);
      } catch (const DeviceError&) {
        cramped_ = true;
        if (spare == 0) throw;
      }
    }
  }

  int take() {
    const int page = free_.back();
    free_.pop_back();
    pages_[page].holders = 1;
    return page;
  }

  int copy_of(int page) {
    store_.copy_page(page, free_.back());
    const int copy = take();
    let_go(page);
    return copy;
  }

  /// For a page that is held or idle.
  void hold(int page) {
    if (pages_[page].holders++ == 0) idle_.erase(pages_[page].place);
  }

  void let_go(int page) {
    if (--pages_[page].holders > 0) return;
    if (index_.filled(page) == 0) return free_.push_back(page);
    pages_[page].place = idle_.insert(idle_.end(), page);
  }

  /// An idle page becomes the last to be forgotten, or free if it has left the index.
  void touch(int page) {
    hold(page);
    let_go(page);
  }

  PageStore& store_;
  PageBudget budget_;
  std::int64_t kept_for_sessions_ = 0;
  bool cramped_ = false;
  std::vector<Page> pages_;
  std::vector<int> free_;
  std::list<int> idle_;  // the longest unused first
  PrefixIndex index_;
};

}  // namespace microgpt::detail
