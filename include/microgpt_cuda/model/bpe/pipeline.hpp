// From text to ids, in the stages of the tokenizers library.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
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

  std::vector<int> encode(std::string_view text, const PlainParts& plain) const override {
    require_utf8(text);
    std::vector<int> ids;
    Merger merger(bpe_, seams_, ids);
    const auto add_token = [&](int id) { ids.push_back(id); };
    const auto add_piece = pre_tokenizer_.chain([&](Piece piece) { merger.encode(piece.text); });
    const auto is_ordinary = [&](const AddedToken& token) {
      return !token.special && std::count(plain.markers.begin(), plain.markers.end(), token.id) == 0;
    };
    const auto is_free = [&](const AddedToken& token, std::size_t start, std::size_t end) {
      return is_ordinary(token) || !overlaps(plain.ranges, start, end);
    };
    raw_tokens_.cut(text, is_free, add_token, [&](std::size_t from, std::size_t to) {
      const Normalizer::Result normalized = normalizer_(text.substr(from, to - from));
      const Piece whole{normalized.text, from == 0 ? normalized.opening : 0};
      std::optional<std::vector<ByteRange>> moved;  // seldom needed, and slow to find
      const auto is_still_free = [&](const AddedToken& token, std::size_t start, std::size_t end) {
        if (is_ordinary(token)) return true;
        if (!moved) moved = normalized_ranges(text, {from, to}, plain.ranges);
        // The normalizer may have put a space mark before the token too, which anyone's space then matches.
        if (starts_with(whole.text.substr(start, end - start - 1), space_mark)) start += space_mark.size();
        return !overlaps(*moved, start, end);
      };
      normalized_tokens_.cut(whole.text, is_still_free, add_token,
                             [&](std::size_t start, std::size_t end) { add_piece(whole.part(start, end)); });
    });
    return ids;
  }

 private:
  static std::vector<ByteRange>::const_iterator first_past(const std::vector<ByteRange>& ranges,
                                                           std::size_t at) {
    return std::partition_point(ranges.begin(), ranges.end(),
                                [&](ByteRange range) { return range.end <= at; });
  }

  static bool overlaps(const std::vector<ByteRange>& ranges, std::size_t start, std::size_t end) {
    const auto range = first_past(ranges, start);
    return range != ranges.end() && range->start < end;
  }

  /// Where `ranges` of `text` lie in its `part` once that is normalized.
  std::vector<ByteRange> normalized_ranges(std::string_view text, ByteRange part,
                                           const std::vector<ByteRange>& ranges) const {
    const auto moved = [&](std::size_t at) {
      return normalizer_(text.substr(part.start, std::clamp(at, part.start, part.end) - part.start))
          .text.size();
    };
    constexpr std::size_t most_work = std::size_t{1} << 30;  // each range normalizes all that comes before it
    const std::size_t count = first_past(ranges, part.end) - first_past(ranges, part.start);
    if (count * (part.end - part.start) > most_work)
      throw ArgumentError("the conversation has too many parts for this tokenizer's limit; shorten it");
    std::vector<ByteRange> result;
    for (auto range = first_past(ranges, part.start); range != ranges.end() && range->start < part.end;
         ++range)
      result.push_back({moved(range->start), moved(range->end)});
    return result;
  }

  Bpe bpe_;
  Seams seams_;
  Normalizer normalizer_;
  PreTokenizer pre_tokenizer_;
  AddedTokens raw_tokens_;
  AddedTokens normalized_tokens_;
};

}  // namespace microgpt::detail
