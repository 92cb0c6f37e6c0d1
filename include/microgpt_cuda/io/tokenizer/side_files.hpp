// What transformers reads beside a tokenizer's own files: tokenizer_config.json, and the older
// added_tokens.json and special_tokens_map.json.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/io/tokenizer/fields.hpp"
#include "microgpt_cuda/io/tokenizer/parts.hpp"

namespace microgpt::detail::tokenizer_files {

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
  for (const char* key :
       {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"})
    add_special_token(field(settings, key), parts);
  for (const auto& [key, token] : as_object(settings, {})) {  // a model's own, such as image_token
    if (ends_with(key, "_token") && (token.is_string() || token.contains("content")))
      add_special_token(token, parts);
  }
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const Json& token : field(settings, key)) add_special_token(token, parts);
  }
}

/// The first of a stage's `steps` that is of this kind, or null.
template <class Kind, class Steps>
auto* find_step(Steps& steps) {
  const auto found = std::find_if(steps.begin(), steps.end(),
                                  [](const auto& step) { return std::holds_alternative<Kind>(step); });
  return found == steps.end() ? nullptr : &std::get<Kind>(*found);
}

/// Moves the marking of spaces from the normalizer to the pre-tokenizer, which can tell the first part of a
/// text.
inline void mark_first_part_alone(Parts& parts) {
  const auto marks = [](const Normalizer::Step& step) {
    const auto* replace = std::get_if<Normalizer::Replace>(&step);
    if (replace == nullptr) return std::holds_alternative<Normalizer::Prepend>(step);
    return replace->pattern.literal() == " " && replace->content == space_mark;
  };
  std::vector<Normalizer::Step>& steps = parts.normalizer.steps;
  steps.erase(std::remove_if(steps.begin(), steps.end(), marks), steps.end());
  const PreTokenizer::MarkSpaces first{std::string(space_mark), PreTokenizer::MarkSpaces::Prefix::first};
  if (auto* marking = find_step<PreTokenizer::MarkSpaces>(parts.pre_tokenizer.steps)) {
    marking->prefix = first.prefix;
  } else {
    parts.pre_tokenizer.steps.emplace_back(first);
  }
}

/// Which pieces the pre-tokenizer puts a space or a space mark before.
inline PreTokenizer::MarkSpaces::Prefix prefixed_pieces(const Parts& parts) {
  const auto* marking = find_step<PreTokenizer::MarkSpaces>(parts.pre_tokenizer.steps);
  return marking == nullptr ? PreTokenizer::MarkSpaces::Prefix::never : marking->prefix;
}

/// Unless it is `legacy`, Llama 2's tokenizer puts a space mark at the start of a text alone, and none after
/// a special token. Many a tokenizer.json was written the old way whatever this setting said.
inline void read_legacy(const Json& settings, Parts& parts) {
  const auto kind = field_or<std::string>(settings, "tokenizer_class", "");
  const bool is_llamas = kind.empty() || kind.find("Llama") != std::string::npos;
  const bool is_byte_level = find_step<PreTokenizer::SpellBytes>(parts.pre_tokenizer.steps) != nullptr;
  const auto* prepend = find_step<Normalizer::Prepend>(parts.normalizer.steps);
  const bool marks_every_part =
      (prepend != nullptr && (prepend->prefix == space_mark || prepend->prefix == " ")) ||
      prefixed_pieces(parts) == PreTokenizer::MarkSpaces::Prefix::always;
  if (!is_llamas || is_byte_level || !marks_every_part) return;
  // Version 4 of transformers takes an unset one for true, and version 5 for false.
  if (!kind.empty() && field(settings, "legacy").is_null())
    parts.assumptions.emplace_back("'legacy': true, which tokenizer_config.json leaves unset");
  if (field_or(settings, "legacy", true)) return;
  mark_first_part_alone(parts);
  parts.assumptions.emplace_back("that 'legacy': false in tokenizer_config.json overrides tokenizer.json");
}

/// Notes each setting that says otherwise than the tokenizer does. Versions of transformers differ on which
/// wins.
inline void note_contradictions(const Json& settings, Parts& parts) {
  using Prefix = PreTokenizer::MarkSpaces::Prefix;
  const auto note = [&](const char* key, bool actual) {
    if (field(settings, key) != Json(!actual)) return;
    parts.assumptions.push_back(message("that ", quote(key), ": ", actual ? "false" : "true",
                                        " in tokenizer_config.json can be ignored"));
  };
  note("add_bos_token", !parts.frame.before.empty());
  note("add_eos_token", !parts.frame.after.empty());
  note("add_prefix_space", find_step<Normalizer::Prepend>(parts.normalizer.steps) != nullptr ||
                               prefixed_pieces(parts) != Prefix::never);
  note("split_special_tokens", false);
  if (prefixed_pieces(parts) == Prefix::first) note("legacy", false);
}

}  // namespace microgpt::detail::tokenizer_files
