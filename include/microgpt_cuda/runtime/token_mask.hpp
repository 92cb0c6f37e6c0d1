#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/size.hpp"

namespace microgpt {

/// The tokens that one step may draw. An id outside the vocabulary is an ArgumentError.
class TokenMask {
 public:
  /// Allows none.
  explicit TokenMask(int vocabulary = 0) : vocabulary_(vocabulary), words_(pieces(vocabulary, 32)) {}

  int vocabulary() const { return vocabulary_; }

  bool allows(int token) const { return (words_[word_of(token)] & bit_of(token)) != 0; }
  void allow(int token) { words_[word_of(token)] |= bit_of(token); }
  void forbid(int token) { words_[word_of(token)] &= ~bit_of(token); }
  void allow_all() { std::fill(words_.begin(), words_.end(), ~0U); }

  bool allows_any() const {
    const auto whole_words_end = words_.begin() + vocabulary_ / 32;
    return std::any_of(words_.begin(), whole_words_end, [](std::uint32_t word) { return word != 0; }) ||
           (vocabulary_ % 32 != 0 && (words_.back() & (bit_of(vocabulary_) - 1)) != 0);
  }

  /// Token i is bit i % 32 of word i / 32, for callers that fill them all at once.
  std::uint32_t* words() { return words_.data(); }
  const std::uint32_t* words() const { return words_.data(); }

 private:
  static std::uint32_t bit_of(int token) { return 1U << (token & 31); }

  int word_of(int token) const {
    if (token >= 0 && token < vocabulary_) return token / 32;
    throw ArgumentError(
        detail::message("a mask was given id ", token, ", and the model's ids are 0 to ", vocabulary_ - 1));
  }

  int vocabulary_;
  std::vector<std::uint32_t> words_;
};

}  // namespace microgpt
