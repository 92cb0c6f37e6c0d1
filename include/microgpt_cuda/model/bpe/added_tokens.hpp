// Tokens such as <|endoftext|>, which are cut out of a text before anything else is done with it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/bpe/unicode.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail {

struct AddedToken {
  std::string content;
  int id = 0;
  bool special = false;      ///< it decodes to nothing
  bool normalized = false;   ///< it is looked for after the normalizer has run
  bool single_word = false;  ///< it counts only where no word touches it
  bool lstrip = false;       ///< it takes the white space before it
  bool rstrip = false;       ///< and after it
};

/// Finds added tokens, the leftmost and then the longest. A trie keeps the time independent of their number.
class AddedTokens {
 public:
  void add(AddedToken token) {
    if (token.content.empty()) return;  // a normalizer has left nothing of it
    can_start_[static_cast<unsigned char>(token.content[0])] = true;
    std::size_t node = 0;
    for (const char byte : token.content) {
      node = children_.try_emplace(edge(node, byte), children_.size() + 1).first->second;
    }
    ending_at_.resize(children_.size() + 1);
    ending_at_[node] = tokens_.size();
    tokens_.push_back(std::move(token));
  }

  /// Calls `on_token(id)` for each token in UTF-8 `text`, and `on_text(start, end)` for the rest.
  /// A token counts only if `counts(token, start, end)`.
  template <class Counts, class OnToken, class OnText>
  void cut(std::string_view text, Counts counts, OnToken on_token, OnText on_text) const {
    std::size_t done = 0;
    std::size_t spaces_end = 0;  // so that no run of spaces is read twice
    for (std::size_t at = 0; at < text.size();) {
      const AddedToken* token = longest_at(text, at, counts);
      const std::size_t start = at;
      at += token != nullptr ? token->content.size() : 1;
      if (token == nullptr || (token->single_word && touches_word(text, start, at))) continue;

      std::string_view before = text.substr(done, std::max(start, done) - done);
      if (token->lstrip) before = unicode::without_last_spaces(before);
      if (!before.empty()) on_text(done, done + before.size());
      if (token->rstrip) spaces_end = unicode::skip_spaces(text, std::max(at, spaces_end));
      const std::size_t end = token->rstrip ? spaces_end : at;
      const bool already_taken = token->lstrip && end <= done;  // by the rstrip of the token before
      if (!already_taken) on_token(token->id);
      done = end;
    }
    if (done < text.size()) on_text(done, text.size());
  }

 private:
  static std::size_t edge(std::size_t node, char byte) {
    return node << 8 | static_cast<unsigned char>(byte);
  }

  static bool touches_word(std::string_view text, std::size_t start, std::size_t end) {
    return (start > 0 && unicode::is(character_before(text, start).point, unicode::word)) ||
           (end < text.size() && unicode::is(character_at(text, end).point, unicode::word));
  }

  template <class Counts>
  const AddedToken* longest_at(std::string_view text, std::size_t start, Counts& counts) const {
    if (!can_start_[static_cast<unsigned char>(text[start])]) return nullptr;
    const AddedToken* longest = nullptr;
    for (std::size_t node = 0, at = start; at < text.size(); ++at) {
      const auto child = children_.find(edge(node, text[at]));
      if (child == children_.end()) break;
      node = child->second;
      const std::optional<std::size_t>& index = ending_at_[node];
      if (index && counts(tokens_[*index], start, at + 1)) longest = &tokens_[*index];
    }
    return longest;
  }

  std::vector<AddedToken> tokens_;
  std::array<bool, 256> can_start_{};
  std::unordered_map<std::size_t, std::size_t> children_;  // by `edge`; node 0 is the root
  std::vector<std::optional<std::size_t>> ending_at_;      // for each node, an index into `tokens_`
};

}  // namespace microgpt::detail
