// Finds the page that holds some ids after a known prefix. Ids are compared, never hashed, so no two texts
// can be taken for each other.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <map>
#include <utility>
#include <vector>

namespace microgpt::detail {

/// The positions in one page of the KV cache.
inline constexpr int page_size = 16;

class PrefixIndex {
 public:
  /// Names all the ids up to the end of some page. No name is used twice, so a page whose prefix has left the
  /// index can never be found after another.
  using Prefix = std::uint64_t;
  static constexpr Prefix empty_prefix = 0;

  struct Match {
    int page = -1;
    int count = 0;  ///< how many of the ids it holds
  };

  /// The page that holds the most of `count` ids, a page's worth at most, after `prefix`.
  Match find(Prefix prefix, const int* ids, int count) const {
    const Key key = key_of(prefix, ids, count);
    const auto after = pages_.lower_bound(key);  // in sorted order, the best match is a neighbour
    Match best;
    const auto consider = [&](Entry entry) {
      const int common = std::min(count, common_ids(entry->first, key));
      if (common > best.count) best = {entry->second, common};
    };
    if (after != pages_.end()) consider(after);
    if (after != pages_.begin()) consider(std::prev(after));
    return best;
  }

  /// `page`, which is not in the index, holds `count` ids after `prefix` that `find` does not find whole.
  /// Returns a page that leaves the index because it held only the start of them, or -1.
  int add(int page, Prefix prefix, const int* ids, int count) {
    const auto entry = pages_.emplace(key_of(prefix, ids, count), page).first;
    records_.resize(std::max<std::size_t>(records_.size(), page + 1));
    records_[page] = {entry, count, ++last_prefix_};
    if (entry == pages_.begin()) return -1;
    const auto& [key, shorter] = *std::prev(entry);
    return common_ids(key, entry->first) == filled(shorter) ? remove(shorter) : -1;
  }

  /// Returns `page`, which need not be in the index.
  int remove(int page) {
    if (filled(page) > 0) pages_.erase(std::exchange(records_[page], {}).entry);
    return page;
  }

  /// How many of its positions can be found, and so must stay as they are.
  int filled(int page) const { return page < static_cast<int>(records_.size()) ? records_[page].filled : 0; }

  Prefix prefix_through(int page) const { return records_[page].through; }

 private:
  using Key = std::pair<Prefix, std::array<int, page_size>>;
  using Entry = std::map<Key, int>::const_iterator;

  struct Record {
    Entry entry;
    int filled = 0;
    Prefix through = empty_prefix;
  };

  /// A short key is padded with -1, so it sorts just before those that go on from it.
  static Key key_of(Prefix prefix, const int* ids, int count) {
    Key key{prefix, {}};
    std::fill(std::copy_n(ids, count, key.second.begin()), key.second.end(), -1);
    return key;
  }

  static int common_ids(const Key& a, const Key& b) {
    if (a.first != b.first) return 0;
    return static_cast<int>(std::mismatch(a.second.begin(), a.second.end(), b.second.begin()).first -
                            a.second.begin());
  }

  std::map<Key, int> pages_;
  std::vector<Record> records_;  // by page
  Prefix last_prefix_ = empty_prefix;
};

}  // namespace microgpt::detail
