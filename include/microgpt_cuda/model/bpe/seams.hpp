// Where a text can be cut with no change to its ids. A SentencePiece-style tokenizer has no pre-tokenizer
// that cuts, so BPE would otherwise merge a whole text as one piece, which is many times slower.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/model/bpe/vocabulary.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail {

/// A seam lies between two characters if each is a token, and no merge joins a token that ends with the first
/// to one that starts with the second.
class Seams {
 public:
  explicit Seams(const Bpe& bpe) : is_token_(0x110000), joined_(std::size_t{1} << hash_bits) {
    if (!bpe.end_of_word_suffix.empty()) return;  // a cut would end a word
    struct Ends {
      char32_t first;
      char32_t last;
    };
    std::vector<Ends> ends(bpe.ids.size());
    for (const auto& [token, id] : bpe.ids) {
      if (static_cast<std::size_t>(id) >= ends.size()) ends.resize(id + 1);
      if (token.empty()) continue;
      const Utf8Character first = character_at(token, 0);
      ends[id] = {first.point, character_before(token, token.size()).point};
      if (first.size == token.size()) is_token_[first.point] = true;
    }
    for (const auto& [pair, merge] : bpe.merges)
      joined_[hash(ends[Bpe::left_of(pair)].last, ends[Bpe::right_of(pair)].first)] = true;
  }

  /// Where the first seam of `text` is, or its size. `text` is UTF-8 and not empty.
  std::size_t first_in(std::string_view text) const {
    Utf8Character left = character_at(text, 0);
    std::size_t at = left.size;
    for (; at < text.size(); at += left.size) {
      const Utf8Character right = character_at(text, at);
      if (!joined_[hash(left.point, right.point)] && is_token_[left.point] && is_token_[right.point]) break;
      left = right;
    }
    return at;
  }

 private:
  static constexpr int hash_bits = 22;  // two pairs with one hash only cost a seam

  static std::size_t hash(std::uint64_t left, std::uint64_t right) {
    return (left << 32 | right) * 0x9E3779B97F4A7C15 >> (64 - hash_bits);
  }

  std::vector<bool> is_token_;  // by code point
  std::vector<bool> joined_;    // by `hash`
};

}  // namespace microgpt::detail
