// What a tokenizer's files hold, in either form, and how that becomes a Tokenizer.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/bpe/pipeline.hpp"
#include "microgpt_cuda/model/tokenizer.hpp"

namespace microgpt::detail::tokenizer_files {

/// How a token reads, in the order in which the steps apply.
struct Decoder {
  bool joins_with_spaces = false;  ///< which is what no decoder at all does
  bool byte_level = false;
  bool reads_space_marks = false;
  bool drops_opening_marks = false;
  bool byte_fallback = false;
  bool drops_opening_space = false;

  bool opens_differently() const { return joins_with_spaces || drops_opening_marks || drops_opening_space; }

  /// `opening` is whether the token is the first of its text.
  std::string read(std::string token, bool opening) const {
    if (joins_with_spaces && !opening) token.insert(0, " ");
    if (byte_level) token = byte_alphabet.read(token);
    if (reads_space_marks) {
      token = replace_all(token, split::space_mark, opening && drops_opening_marks ? "" : " ");
    }
    if (byte_fallback && is_byte_token(token)) {
      token.assign(1, static_cast<char>(std::stoi(token.substr(3), nullptr, 16)));
    }
    if (opening && drops_opening_space && starts_with(token, " ")) token.erase(0, 1);
    return token;
  }

  static bool is_byte_token(const std::string& token) {
    return token.size() == 6 && starts_with(token, "<0x") && token[5] == '>' &&
           token.find_first_not_of("0123456789ABCDEFabcdef", 3) == 5;
  }
};

class Parts {
 public:
  Bpe bpe;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  Decoder decoder;
  Frame frame;
  std::vector<std::string> assumptions;

  /// Adds a token to the complete vocabulary, or changes its flags. Like the tokenizers library, it goes by
  /// the content and not by the id that a file gives: one that the vocabulary lacks takes the next id.
  void add_token(AddedToken token) {
    if (token.content.empty()) return;
    const auto [place, is_new] = added_index_.try_emplace(token.content, added_.size());
    if (is_new) {
      token.id = bpe.find(token.content);
      if (token.id == Bpe::none) token.id = static_cast<int>(bpe.ids.size()) + new_ids_++;
      added_.push_back(std::move(token));
    } else {
      token.id = added_[place->second].id;
      added_[place->second] = std::move(token);
    }
  }

  AddedToken* find_added(const std::string& content) {
    const auto found = added_index_.find(content);
    return found == added_index_.end() ? nullptr : &added_[found->second];
  }

  Tokenizer assemble() && {
    std::map<std::string, int> special_ids;
    for (AddedToken& token : added_) {
      if (token.special) special_ids[token.content] = token.id;
      if (token.normalized) token.content = normalizer(token.content);
    }
    Spelling spelling{read_tokens(false), {}, decoder.byte_fallback, std::move(special_ids)};
    if (decoder.opens_differently()) spelling.opening_tokens = read_tokens(true);
    return {std::make_shared<BpeEncoder>(std::move(bpe), added_, std::move(normalizer), pre_tokenizer),
            std::move(spelling), std::move(frame), std::move(assumptions)};
  }

 private:
  std::vector<std::string> read_tokens(bool opening) const {
    std::vector<std::string> tokens(bpe.ids.size());
    const auto slot = [&](std::size_t id) -> std::string& {
      tokens.resize(std::max(tokens.size(), id + 1));
      return tokens[id];
    };
    for (const auto& [token, id] : bpe.ids) slot(id) = decoder.read(token, opening);
    for (const AddedToken& token : added_) {
      slot(token.id) = token.special ? "" : decoder.read(token.content, opening);
    }
    return tokens;
  }

  std::vector<AddedToken> added_;
  std::unordered_map<std::string, std::size_t> added_index_;
  int new_ids_ = 0;
};

}  // namespace microgpt::detail::tokenizer_files
