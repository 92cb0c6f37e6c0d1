// Reading what both forms of a tokenizer's files have.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/model/bpe/added_tokens.hpp"
#include "microgpt_cuda/model/bpe/vocabulary.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace microgpt::detail::tokenizer_files {

inline constexpr const char* how_to_convert =
    "write one with AutoTokenizer.from_pretrained(folder).save_pretrained(folder) in transformers";

/// An entry that is absent or null, which mean the same in these files, is `otherwise`.
template <class T>
T field_or(const Json& object, const char* key, const T& otherwise) {
  const Json& value = field(object, key);
  return value.is_null() ? otherwise : as<T>(value, quote(key));
}

/// Refuses what would give other ids or other text than the tokenizers library gives.
[[noreturn]] inline void refuse(const std::string& what) {
  throw ModelError(what + " is not supported; give ids");
}

/// Refuses a part that is repeated for each token or each byte of a text, and is far larger than in any real
/// tokenizer: it would multiply the time and the memory.
inline void refuse_above(std::size_t size, std::size_t most, const char* what, const char* unit) {
  if (size > most) refuse(message(what, " of more than ", most, " ", unit));
}

/// So that a damaged id cannot ask for gigabytes.
inline constexpr std::size_t most_unused_ids = 1 << 16;

/// A later entry for a token replaces an earlier one, until merges hold its id. `read_vocabulary` checks the
/// ids.
inline void read_token(const std::string& token, const Json& id, Bpe& bpe) {
  constexpr int too_high = std::numeric_limits<int>::max();
  const int given = id.is_number_unsigned() && id.get<std::uint64_t>() < too_high ? id.get<int>() : too_high;
  int& kept = bpe.ids.emplace(token, given).first;
  if (bpe.merge_count == 0) kept = given;
}

/// Completes the vocabulary with `tokens`, which maps each token to its id.
inline void read_vocabulary(const Json& tokens, Bpe& bpe) {
  for (const auto& [token, id] : as_object(tokens, "the vocabulary")) read_token(token, id, bpe);
  if (bpe.ids.size() == 0) throw ModelError("the vocabulary is empty");
  std::vector<bool> taken(bpe.ids.size() + most_unused_ids);
  for (const auto& [token, id] : bpe.ids) {
    if (static_cast<std::size_t>(id) >= taken.size() || taken[id]) {
      throw ModelError(message("the id of ", quote(token), " must be a whole number below ", taken.size(),
                               " that no other token has; download the tokenizer again"));
    }
    taken[id] = true;
  }
}

inline ModelError not_a_merge(const Bpe& bpe) {
  return ModelError{
      message("merge ", bpe.merge_count + 1, " is not two tokens; download the tokenizer again")};
}

/// `line` is two tokens with a space between them.
inline void read_merge(std::string_view line, Bpe& bpe) {
  if (starts_with(line, "#version")) return;
  const std::size_t space = line.find(' ');
  if (space == std::string_view::npos || space != line.rfind(' ')) throw not_a_merge(bpe);
  bpe.add_merge(std::string(line.substr(0, space)), std::string(line.substr(space + 1)));
}

/// `json` is the token's text, or an object with that and its flags. `special` is for where it does not say.
inline AddedToken read_added_token(const Json& json, bool special) {
  AddedToken token;
  token.content =
      as<std::string>(json.is_object() ? entry(json, "content", "an added token") : json, "an added token");
  refuse_above(token.content.size(), 1024, "an added token", "bytes");
  token.special = field_or(json, "special", special);
  token.normalized = field_or(json, "normalized", !token.special);
  token.single_word = field_or(json, "single_word", false);
  token.lstrip = field_or(json, "lstrip", false);
  token.rstrip = field_or(json, "rstrip", false);
  return token;
}

}  // namespace microgpt::detail::tokenizer_files
