// A BPE model: its tokens and its merges.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/bpe/flat_map.hpp"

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

  FlatMap<std::string, int> ids;
  FlatMap<std::uint64_t, Merge> merges;  ///< by `pair`
  int merge_count = 0;
  std::string unk_token;           ///< for a character that has no token. If empty, the character is dropped
  bool fuse_unk = false;           ///< a run of such characters is one token
  bool byte_fallback = false;      ///< such a character is first tried as a `byte_token` for each byte
  bool ignore_merges = false;      ///< a piece that is a token stays whole
  std::string end_of_word_suffix;  ///< follows the last character of a piece

  static std::uint64_t pair(int left, int right) {
    return static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
  }
  static int left_of(std::uint64_t pair) { return static_cast<int>(pair >> 32); }
  static int right_of(std::uint64_t pair) { return static_cast<int>(pair & 0xFFFFFFFF); }

  int find(const std::string& token) const {
    const int* found = ids.find(token);
    return found == nullptr ? none : *found;
  }

  const Merge* find_merge(int left, int right) const { return merges.find(pair(left, right)); }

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

}  // namespace microgpt::detail
