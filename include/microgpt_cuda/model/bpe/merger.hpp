// Byte-pair encoding of one piece of text.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail {

/// The token that stands for `byte` where a vocabulary falls back on bytes, such as <0x0A>.
inline std::string byte_token(unsigned char byte) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  return {'<', '0', 'x', digits[byte / 16], digits[byte % 16], '>'};
}

/// A vocabulary and its merges. The options have the names that tokenizer.json gives them.
struct Bpe {
  static constexpr int none = -1;

  struct Merge {
    int rank;
    int id;
  };

  std::unordered_map<std::string, int> ids;
  std::unordered_map<std::uint64_t, Merge> merges;  ///< by `pair`
  int merge_count = 0;
  std::string unk_token;       ///< for a character that has no token. If empty, the character is dropped
  bool fuse_unk = false;       ///< a run of such characters is one token
  bool byte_fallback = false;  ///< such a character is first tried as a `byte_token` for each byte
  bool ignore_merges = false;  ///< a piece that is a token stays whole

  static std::uint64_t pair(int left, int right) {
    return static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
  }

  int find(const std::string& token) const {
    const auto found = ids.find(token);
    return found == ids.end() ? none : found->second;
  }

  const Merge* find_merge(int left, int right) const {
    const auto found = merges.find(pair(left, right));
    return found == merges.end() ? nullptr : &found->second;
  }

  /// Adds the merge that ranks after all the others.
  void add_merge(const std::string& left, const std::string& right) {
    const auto id = [&](const std::string& token) {
      const int found = find(token);
      if (found != none) return found;
      throw ModelError(message("merge ", merge_count + 1, " needs ", quote(token),
                               ", which is not in the vocabulary; download the tokenizer again"));
    };
    const int left_id = id(left);
    const int right_id = id(right);
    merges[pair(left_id, right_id)] = {merge_count, id(left + right)};
    ++merge_count;
  }
};

/// Encodes one piece after another, each in time n log n, and keeps its memory between them.
class Merger {
 public:
  explicit Merger(const Bpe& bpe) : bpe_(bpe) {}

  /// Adds the ids of `piece` to `ids`. The lowest rank merges first, and the leftmost on a tie.
  void encode(const std::string& piece, std::vector<int>& ids) {
    if (const int whole = bpe_.ignore_merges ? bpe_.find(piece) : Bpe::none; whole != Bpe::none) {
      return ids.push_back(whole);
    }
    if (piece.size() >= std::numeric_limits<Index>::max())
      throw ArgumentError("the text has 4 GiB that the tokenizer cannot split; encode it in parts");
    start(piece);
    for (Index at = 0; at < symbols_.size(); ++at) offer(at);
    while (!queue_.empty()) {
      std::pop_heap(queue_.begin(), queue_.end(), std::greater<>());
      const auto [rank, at] = queue_.back();
      queue_.pop_back();
      if (symbols_[at].merge != nullptr && symbols_[at].merge->rank == rank) merge(at);
    }
    for (Index at = 0; at < symbols_.size(); at = symbols_[at].next) ids.push_back(symbols_[at].id);
  }

 private:
  using Index = std::uint32_t;  // a piece can be a whole text, so these are most of the memory

  /// A link in a list. Past either end, `previous` and `next` are at least the count of symbols.
  struct Symbol {
    int id;
    Index previous;
    Index next;
    const Bpe::Merge* merge;  ///< with the next one. An entry of the queue that has another rank is stale
  };

  void push(int id) {
    const auto at = static_cast<Index>(symbols_.size());
    symbols_.push_back({id, at - 1, at + 1, nullptr});
  }

  /// Makes a symbol of each character. As in the tokenizers library, an unknown token waits until the next
  /// character that is known, and so comes after any bytes between them.
  void start(const std::string& piece) {
    symbols_.clear();
    symbols_.reserve(piece.size());
    bool unknown_waits = false;
    for (std::size_t at = 0; at < piece.size();) {
      const std::string character = piece.substr(at, character_at(piece, at).size);
      at += character.size();
      const int id = bpe_.find(character);
      if (id == Bpe::none && bpe_.byte_fallback && push_bytes(character)) continue;
      if (unknown_waits && (id != Bpe::none || !bpe_.fuse_unk)) push_unknown();
      unknown_waits = id == Bpe::none && !bpe_.unk_token.empty();
      if (id != Bpe::none) push(id);
    }
    if (unknown_waits) push_unknown();
  }

  /// Pushes a token for each byte, if each has one.
  bool push_bytes(const std::string& character) {
    const auto id = [&](char byte) { return bpe_.find(byte_token(byte)); };
    if (std::any_of(character.begin(), character.end(), [&](char byte) { return id(byte) == Bpe::none; })) {
      return false;
    }
    for (const char byte : character) push(id(byte));
    return true;
  }

  void push_unknown() {
    const int id = bpe_.find(bpe_.unk_token);
    if (id == Bpe::none) {
      throw ArgumentError("the text has a character that the tokenizer lacks, and it lacks its unk_token " +
                          quote(bpe_.unk_token) + " too; remove the character");
    }
    push(id);
  }

  /// Queues the merge of the symbol at `at` with the next, if there is one.
  void offer(Index at) {
    Symbol& symbol = symbols_[at];
    symbol.merge =
        symbol.next < symbols_.size() ? bpe_.find_merge(symbol.id, symbols_[symbol.next].id) : nullptr;
    if (symbol.merge == nullptr) return;
    queue_.emplace_back(symbol.merge->rank, at);
    std::push_heap(queue_.begin(), queue_.end(), std::greater<>());
  }

  void merge(Index at) {
    Symbol& left = symbols_[at];
    Symbol& right = symbols_[left.next];
    left.id = left.merge->id;
    left.next = right.next;
    right.merge = nullptr;
    if (left.next < symbols_.size()) symbols_[left.next].previous = at;
    if (left.previous < symbols_.size()) offer(left.previous);
    offer(at);
  }

  const Bpe& bpe_;
  std::vector<Symbol> symbols_;
  std::vector<std::pair<int, Index>> queue_;  // a heap of ranks and where they apply
};

}  // namespace microgpt::detail
