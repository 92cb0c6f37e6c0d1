#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

namespace microgpt::detail {

/// A hash map that only grows, in two arrays. std::unordered_map allocates each entry alone, which makes a
/// large vocabulary several times slower to load and to free. Adding an entry may move the others.
template <class Key, class Value>
class FlatMap {
 public:
  using Entry = std::pair<Key, Value>;

  std::size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  void reserve(std::size_t count) { entries_.reserve(count); }

  /// Null if there is none.
  const Value* find(const Key& key) const {
    const Slot& slot = slots_[place_of(key, hash_of(key))];
    return slot.is_free() ? nullptr : &entries_[slot.entry].second;
  }

  /// The value of `key`, and whether it is new. One that is there already stays as it is.
  std::pair<Value&, bool> emplace(Key key, Value value) {
    if (2 * size() >= slots_.size()) grow();
    const std::uint32_t hash = hash_of(key);
    Slot& slot = slots_[place_of(key, hash)];
    const bool is_new = slot.is_free();
    if (is_new) {
      slot = {hash, static_cast<std::uint32_t>(size())};
      entries_.emplace_back(std::move(key), std::move(value));
    }
    return {entries_[slot.entry].second, is_new};
  }

  Value& operator[](Key key) { return emplace(std::move(key), {}).first; }

 private:
  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t entry = UINT32_MAX;

    bool is_free() const { return entry == UINT32_MAX; }
  };

  /// std::hash leaves a number as it is, so its bits are mixed.
  static std::uint32_t hash_of(const Key& key) {
    return std::uint64_t{std::hash<Key>()(key)} * 0x9E3779B97F4A7C15 >> 32;
  }

  /// The slot that has `key`, or else the free one where it would go.
  std::size_t place_of(const Key& key, std::uint32_t hash) const {
    return first_place(
        hash, [&](const Slot& slot) { return slot.hash == hash && entries_[slot.entry].first == key; });
  }

  template <class Fits>
  std::size_t first_place(std::uint32_t hash, Fits fits) const {
    std::size_t place = std::uint64_t{hash} * slots_.size() >> 32;
    while (!slots_[place].is_free() && !fits(slots_[place])) place = (place + 1) & (slots_.size() - 1);
    return place;
  }

  void grow() {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
    for (const Slot& slot : old) {
      if (!slot.is_free()) slots_[first_place(slot.hash, [](const Slot&) { return false; })] = slot;
    }
  }

  std::vector<Entry> entries_;
  std::vector<Slot> slots_ = std::vector<Slot>(16);  // a power of two, and at most half in use
};

}  // namespace microgpt::detail
