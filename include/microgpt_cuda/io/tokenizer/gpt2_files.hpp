// vocab.json with merges.txt, and the files beside them, read as transformers' GPT2Tokenizer reads them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/io/tokenizer/fields.hpp"
#include "microgpt_cuda/io/tokenizer/parts.hpp"
#include "microgpt_cuda/io/tokenizer/stages.hpp"

namespace microgpt::detail::tokenizer_files {

inline void read_merges_txt(std::string_view text, Bpe& bpe) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    const std::string_view merge = line.substr(0, line.find_last_not_of(" \t") + 1);
    if (!merge.empty()) read_merge(merge, bpe);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
}

/// A merges.txt that is cut short still parses. It shows in tokens that two others make, but no merge does.
inline void require_all_merges(Parts& parts) {
  constexpr std::size_t longest_half = 64;  // bytes; enough to notice, and it keeps the time linear
  const Bpe& bpe = parts.bpe;
  std::vector<bool> made(bpe.ids.size() + most_unused_ids);
  for (const auto& [pair, merge] : bpe.merges) made[merge.id] = true;
  for (const auto& [token, id] : bpe.ids) {
    if (made[id] || parts.find_added(token) != nullptr) continue;
    for (std::size_t cut = 1; cut < std::min(token.size(), longest_half); ++cut) {
      if (bpe.find(token.substr(0, cut)) == Bpe::none || bpe.find(token.substr(cut)) == Bpe::none) continue;
      throw ModelError("no merge makes the token " + quote(token) +
                       ", so it is truncated; download it again");
    }
  }
}

/// From added_tokens.json, which maps each token to its id.
inline void read_added_tokens_json(const Json& tokens, Parts& parts) {
  std::multimap<std::size_t, AddedToken> by_id;
  for (const auto& [content, id] : as_object(tokens, "the file"))
    by_id.emplace(as<int>(id, "the id of " + quote(content)), read_added_token(content, false));
  for (const auto& [id, token] : by_id) parts.add_token(token);
}

/// From the added_tokens_decoder of tokenizer_config.json, which maps each id to its token.
inline void read_added_tokens_decoder(const Json& tokens, Parts& parts) {
  std::multimap<std::size_t, AddedToken> by_id;
  for (const auto& [key, token] : as_object(tokens, "'added_tokens_decoder'")) {
    const std::optional<std::size_t> id = id_in(key);
    if (!id) throw ModelError("'added_tokens_decoder' has the key " + quote(key) + ", which is not an id");
    by_id.emplace(*id, read_added_token(token, false));
  }
  for (const auto& [id, token] : by_id) parts.add_token(token);
}

/// Makes a token special, adds it if it is new, and returns its id. Null is no token.
inline int add_special_token(const Json& json, Parts& parts) {
  if (json.is_null()) return Bpe::none;
  const AddedToken token = read_added_token(json, true);
  if (parts.find_added(token.content) == nullptr) parts.add_token(token);
  AddedToken* added = parts.find_added(token.content);
  if (added == nullptr) return Bpe::none;
  added->special = true;
  return added->id;
}

/// `settings` is tokenizer_config.json, with special_tokens_map.json laid over it where that counts.
inline void read_special_tokens(const Json& settings, Parts& parts) {
  const auto named = [&](const char* key) {
    return add_special_token(settings.contains(key) ? field(settings, key) : Json("<|endoftext|>"), parts);
  };
  const int start = named("bos_token");
  const int end = named("eos_token");
  named("unk_token");
  for (const char* key : {"sep_token", "pad_token", "cls_token", "mask_token"}) {
    add_special_token(field(settings, key), parts);
  }
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const Json& token : field(settings, key)) add_special_token(token, parts);
  }
  if (field_or(settings, "add_bos_token", false) && start != Bpe::none) parts.frame.before = {start};
  if (field_or(settings, "add_eos_token", false) && end != Bpe::none) parts.frame.after = {end};
}

/// These files hold no split rule, so only a class that is known to have GPT-2's will do.
inline void read_gpt2_rules(const Json& settings, Parts& parts) {
  const auto name = field_or<std::string>(settings, "tokenizer_class", "GPT2Tokenizer");
  if (name != "GPT2Tokenizer" && name != "GPT2TokenizerFast") {
    throw ModelError("the tokenizer_class " + quote(name) + " needs a tokenizer.json; " + how_to_convert);
  }
  parts.pre_tokenizer = byte_level_pre_tokenizer(field_or(settings, "add_prefix_space", false), true);
  parts.decoder.byte_level = true;
}

}  // namespace microgpt::detail::tokenizer_files
