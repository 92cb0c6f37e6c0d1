// From text to ids, in the stages of the tokenizers library.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/bpe/added_tokens.hpp"
#include "microgpt_cuda/model/bpe/byte_alphabet.hpp"
#include "microgpt_cuda/model/bpe/merger.hpp"
#include "microgpt_cuda/model/bpe/split.hpp"
#include "microgpt_cuda/model/encoder.hpp"
#include "microgpt_cuda/model/strings.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail {

struct Normalizer {
  std::string prefix;
  std::string_view space = " ";  ///< or the space mark

  std::string operator()(std::string_view text) const { return prefix + replace_all(text, " ", space); }
};

/// Cuts by one rule, respells each part's spaces, and cuts those by another.
struct PreTokenizer {
  /// Which parts get a space before them, unless they have one.
  enum class Prefix { never, first, always };

  split::Rule outer_rule = split::nowhere;
  std::string_view space = " ";  ///< or the space mark
  Prefix prefix = Prefix::never;
  split::Rule inner_rule = split::nowhere;
  bool byte_level = false;

  bool wants_prefix(bool is_first) const {
    switch (prefix) {
      case Prefix::always:
        return true;
      case Prefix::first:
        return is_first;
      case Prefix::never:
        break;
    }
    return false;
  }

  /// Calls `visit(piece)` for each piece of `text`, spelled as the vocabulary spells it.
  template <class Visit>
  void cut(std::string_view text, bool is_first, Visit visit) const {
    std::string spelled;
    split::each_piece(text, outer_rule, [&](std::string_view given) {
      std::string part = replace_all(given, " ", space);
      if (wants_prefix(is_first) && !starts_with(part, space)) part.insert(0, space);
      is_first = false;
      split::each_piece(part, inner_rule, [&](std::string_view piece) {
        if (byte_level) {
          byte_alphabet.spell(piece, spelled);
        } else {
          spelled = piece;
        }
        visit(spelled);
      });
    });
  }
};

class BpeEncoder : public Encoder {
 public:
  /// An added token that is `normalized` must have been through the normalizer.
  BpeEncoder(Bpe bpe, const std::vector<AddedToken>& added, Normalizer normalizer, PreTokenizer pre_tokenizer)
      : bpe_(std::move(bpe)), normalizer_(std::move(normalizer)), pre_tokenizer_(pre_tokenizer) {
    for (const AddedToken& token : added) (token.normalized ? normalized_tokens_ : raw_tokens_).add(token);
  }

  std::vector<int> encode(std::string_view text) const override {
    require_utf8(text);
    std::vector<int> ids;
    Merger merger(bpe_);
    bool is_first = true;
    const auto add_token = [&](int id) {
      ids.push_back(id);
      is_first = false;
    };
    const auto add_text = [&](std::string_view part) {
      pre_tokenizer_.cut(part, is_first, [&](const std::string& piece) { merger.encode(piece, ids); });
    };
    raw_tokens_.cut(text, add_token, [&](std::string_view part) {
      normalized_tokens_.cut(normalizer_(part), add_token, add_text);
    });
    return ids;
  }

 private:
  Bpe bpe_;
  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  AddedTokens raw_tokens_;
  AddedTokens normalized_tokens_;
};

}  // namespace microgpt::detail
