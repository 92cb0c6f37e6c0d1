// Byte-pair encoding of one piece of text.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/bpe/flat_map.hpp"
#include "microgpt_cuda/model/bpe/seams.hpp"
#include "microgpt_cuda/model/bpe/vocabulary.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail {

/// Encodes one piece after another, each in time n log n, and adds their ids to `ids`.
class Merger {
 public:
  Merger(const Bpe& bpe, const Seams& seams, std::vector<int>& ids) : bpe_(bpe), seams_(seams), ids_(ids) {}

  void encode(std::string_view piece) {
    if (const int whole = bpe_.ignore_merges ? bpe_.find(std::string(piece)) : Bpe::none; whole != Bpe::none)
      return ids_.push_back(whole);
    while (!piece.empty()) {
      const std::size_t size = seams_.first_in(piece);
      encode_word(piece.substr(0, size));
      piece.remove_prefix(size);
    }
  }

 private:
  using Index = std::uint32_t;  // a word can be a whole text, so these are most of the memory

  // A text's common words are short, and come early in it.
  static constexpr std::size_t most_kept_words = 1 << 16;
  static constexpr std::size_t most_kept_bytes = 64;

  /// A word is what lies between two seams. One that has been seen gets the same ids again.
  void encode_word(std::string_view word) {
    if (word.size() > most_kept_bytes) return merge_all(word);
    std::string key(word);
    if (const auto* seen = kept_.find(key)) {
      for (std::size_t at = seen->first; at < seen->second; ++at) ids_.push_back(ids_[at]);
      return;
    }
    const std::size_t start = ids_.size();
    merge_all(word);
    if (kept_.size() < most_kept_words) kept_.emplace(std::move(key), std::pair{start, ids_.size()});
  }

  /// The lowest rank merges first, and the leftmost on a tie.
  void merge_all(std::string_view word) {
    if (word.size() >= std::numeric_limits<Index>::max())
      throw ArgumentError("the text has 4 GiB that the tokenizer cannot split; encode it in parts");
    start(word);
    for (Index at = 0; at < symbols_.size(); ++at) offer(at);
    while (!queue_.empty()) {
      std::pop_heap(queue_.begin(), queue_.end(), std::greater<>());
      const auto [rank, at] = queue_.back();
      queue_.pop_back();
      if (symbols_[at].merge != nullptr && symbols_[at].merge->rank == rank) merge(at);
    }
    for (Index at = 0; at < symbols_.size(); at = symbols_[at].next) ids_.push_back(symbols_[at].id);
  }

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
  void start(std::string_view word) {
    symbols_.clear();
    symbols_.reserve(word.size());
    bool unknown_waits = false;
    for (std::size_t at = 0; at < word.size();) {
      std::string character(word.substr(at, character_at(word, at).size));
      at += character.size();
      if (at == word.size()) character += bpe_.end_of_word_suffix;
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
  const Seams& seams_;
  std::vector<int>& ids_;
  FlatMap<std::string, std::pair<std::size_t, std::size_t>> kept_;  // where a word's ids start and end
  std::vector<Symbol> symbols_;
  std::vector<std::pair<int, Index>> queue_;  // a heap of ranks and where they apply
};

}  // namespace microgpt::detail
