// From text to ids, in the stages of the tokenizers library.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/bpe/added_tokens.hpp"
#include "microgpt_cuda/model/bpe/merger.hpp"
#include "microgpt_cuda/model/bpe/normalizer.hpp"
#include "microgpt_cuda/model/bpe/pre_tokenizer.hpp"
#include "microgpt_cuda/model/encoder.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail {

class BpeEncoder : public Encoder {
 public:
  /// An added token that is `normalized` must have been through the normalizer.
  BpeEncoder(Bpe bpe, const std::vector<AddedToken>& added, Normalizer normalizer, PreTokenizer pre_tokenizer)
      : bpe_(std::move(bpe)),
        seams_(bpe_),
        normalizer_(std::move(normalizer)),
        pre_tokenizer_(std::move(pre_tokenizer)) {
    for (const AddedToken& token : added) (token.normalized ? normalized_tokens_ : raw_tokens_).add(token);
  }

  std::vector<int> encode(std::string_view text) const override {
    require_utf8(text);
    std::vector<int> ids;
    Merger merger(bpe_, seams_, ids);
    const auto add_token = [&](int id) { ids.push_back(id); };
    const auto add_piece = pre_tokenizer_.chain([&](Piece piece) { merger.encode(piece.text); });
    raw_tokens_.cut(text, add_token, [&](std::size_t from, std::size_t to) {
      const Normalizer::Result normalized = normalizer_(text.substr(from, to - from));
      const Piece whole{normalized.text, from == 0 ? normalized.opening : 0};
      normalized_tokens_.cut(whole.text, add_token,
                             [&](std::size_t start, std::size_t end) { add_piece(whole.part(start, end)); });
    });
    return ids;
  }

 private:
  Bpe bpe_;
  Seams seams_;
  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  AddedTokens raw_tokens_;
  AddedTokens normalized_tokens_;
};

}  // namespace microgpt::detail
