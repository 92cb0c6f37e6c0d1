// What a tokenizer's files hold, in either form, and how that becomes a Tokenizer.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/tokenizer/decoder.hpp"
#include "microgpt_cuda/model/bpe/pipeline.hpp"
#include "microgpt_cuda/model/tokenizer.hpp"

namespace microgpt::detail::tokenizer_files {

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
      if (token.normalized) token.content = normalizer(token.content).text;
    }
    Spelling spelling = decoder.spell(ordinary_tokens());
    spelling.special_ids = std::move(special_ids);
    note_missing_library();
    return {
        std::make_shared<BpeEncoder>(std::move(bpe), added_, std::move(normalizer), std::move(pre_tokenizer)),
        std::move(spelling), std::move(frame), std::move(assumptions)};
  }

 private:
  /// By id, with null for one that is special or unused.
  std::vector<const std::string*> ordinary_tokens() const {
    std::vector<const std::string*> tokens(bpe.ids.size());
    const auto set = [&](std::size_t id, const std::string* token) {
      tokens.resize(std::max(tokens.size(), id + 1));
      tokens[id] = token;
    };
    for (const auto& [token, id] : bpe.ids) set(id, &token);
    for (const AddedToken& token : added_) set(token.id, token.special ? nullptr : &token.content);
    return tokens;
  }

  void note_missing_library() {
    for (const Normalizer::Step& step : normalizer.steps) {
      const auto* form = std::get_if<NormalForm>(&step);
      if (form == nullptr || NormalForm::is_available()) continue;
      assumptions.push_back(message("that texts are in ", form->name(),
                                    " already, since this program was built without utf8proc (",
                                    how_to_normalize, ")"));
    }
  }

  std::vector<AddedToken> added_;
  std::unordered_map<std::string, std::size_t> added_index_;
  int new_ids_ = 0;
};

/// What `read()` gives, or else a tokenizer that keeps the cause, so that its model still runs on ids.
template <class Read>
Tokenizer or_unreadable(Read read) try {
  return read();
} catch (const Error& error) {
  return unreadable_tokenizer(error.what());
}

}  // namespace microgpt::detail::tokenizer_files
