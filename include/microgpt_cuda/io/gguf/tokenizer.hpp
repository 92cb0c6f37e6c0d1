// The tokenizer in a GGUF file's metadata. The file has the vocabulary and only names the other stages, so
// those are given here as the model's own tokenizer.json has them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/folder/settings.hpp"
#include "microgpt_cuda/io/gguf/splits.hpp"
#include "microgpt_cuda/io/tokenizer/fields.hpp"
#include "microgpt_cuda/io/tokenizer/parts.hpp"
#include "microgpt_cuda/io/tokenizer/stages.hpp"

namespace microgpt::detail::gguf {

/// Of a token that goes by a score. Each place to cut it is tried.
inline constexpr std::size_t max_scored_token_bytes = 256;

/// The tokens that end a text or a turn. A file names one end token, though its model may have several.
inline constexpr std::string_view end_markers[] = {
    "<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<end_of_turn>", "<eos>"};

inline bool has_scores(const Settings& metadata) {
  return metadata.get<std::string>("tokenizer.ggml.model", "") == "llama";
}

enum class TokenType { normal = 1, unknown, control, user_defined, unused, byte };

struct Token {
  std::string text;
  TokenType type = TokenType::normal;
};

/// The list under `key`, which must have an entry for each token.
inline const Json::array_t& list_by_token(const Settings& metadata, const char* key, std::size_t tokens) {
  const std::string name = metadata.describe(key);
  const Json::array_t& list = as_list(metadata.at(key), name);
  if (list.size() == tokens) return list;
  throw ModelError(message(name, " has ", list.size(), " entries for ", tokens, " tokens"));
}

inline std::vector<Token> read_tokens(const Settings& metadata) {
  const std::string key = "tokenizer.ggml.tokens";
  const std::string name = metadata.describe(key);
  const Json::array_t& texts = as_list(metadata.at(key), name);
  if (texts.size() > Config::max_size)
    throw ModelError(message(name, " has more than the limit of ", Config::max_size, " entries"));
  std::vector<Token> tokens;
  for (const Json& text : texts) tokens.push_back({as<std::string>(text, "a token")});
  if (const char* types_key = "tokenizer.ggml.token_type"; metadata.find(types_key) != nullptr) {
    const Json::array_t& types = list_by_token(metadata, types_key, tokens.size());
    for (std::size_t id = 0; id < tokens.size(); ++id)
      tokens[id].type = static_cast<TokenType>(as<int>(types[id], "a token's type"));
  }
  for (Token& token : tokens) {
    if (token.text.empty()) token.type = TokenType::unused;
    if (std::count(std::begin(end_markers), std::end(end_markers), token.text) > 0)
      token.type = TokenType::control;
  }
  return tokens;
}

/// An unused token, which pads the list to the model's vocabulary, is left out.
inline void add_vocabulary(const std::vector<Token>& tokens, tokenizer_files::Parts& parts) {
  parts.bpe.ids.reserve(tokens.size());
  for (int id = 0; id < static_cast<int>(tokens.size()); ++id) {
    const auto& [text, type] = tokens[id];
    if (type == TokenType::unused) continue;
    if (!parts.bpe.ids.emplace(text, id).second)
      throw ModelError("the token " + quote(text) + " has two ids");
    if (type == TokenType::unknown) parts.bpe.unk_token = text;
    const bool special = type == TokenType::control || type == TokenType::unknown;
    if (special || type == TokenType::user_defined) parts.add_token({text, id, special});
  }
}

/// Each token's rank by its score, from 0 for the highest. Equal scores have one rank.
inline std::vector<int> read_ranks(const Settings& metadata, std::size_t tokens) {
  std::vector<float> scores;
  for (const Json& score : list_by_token(metadata, "tokenizer.ggml.scores", tokens)) {
    scores.push_back(as<float>(score, "a token's score"));
    if (std::isnan(scores.back())) refuse_value("a token's score", "a number");
  }
  std::vector<float> sorted = scores;
  std::sort(sorted.begin(), sorted.end(), std::greater<>());
  std::vector<int> ranks;
  for (const float score : scores) {
    const auto first = std::lower_bound(sorted.begin(), sorted.end(), score, std::greater<>());
    ranks.push_back(static_cast<int>(first - sorted.begin()));
  }
  return ranks;
}

/// SentencePiece joins the two neighbours that make the token with the highest score. So any two tokens that
/// make a third are a merge, which has that token's rank.
inline void add_scored_merges(const Settings& metadata, const std::vector<Token>& tokens,
                              tokenizer_files::Parts& parts) {
  const std::vector<int> ranks = read_ranks(metadata, tokens.size());
  // A file that was made from a tokenizer.json alone gives every token the same score.
  const bool by_id = std::all_of(ranks.begin(), ranks.end(), [](int rank) { return rank == 0; });
  if (by_id)
    parts.assumptions.emplace_back("that tokens merge in the order of their ids, as all have one score");
  Bpe& bpe = parts.bpe;
  for (int id = 0; id < static_cast<int>(tokens.size()); ++id) {
    const auto& [text, type] = tokens[id];
    if (type != TokenType::normal) continue;
    if (text.size() > max_scored_token_bytes)
      throw ModelError(
          message("token ", id, " is longer than the limit of ", max_scored_token_bytes, " bytes"));
    for (std::size_t cut = character_at(text, 0).size; cut < text.size();
         cut += character_at(text, cut).size) {
      const int left = bpe.find(text.substr(0, cut));
      const int right = left == Bpe::none ? left : bpe.find(text.substr(cut));
      if (right != Bpe::none) bpe.merges.emplace(Bpe::pair(left, right), {by_id ? id : ranks[id], id});
    }
  }
}

/// Returns whether such a tokenizer usually puts the start token before a text.
inline bool read_sentencepiece(const Settings& metadata, const std::vector<Token>& tokens,
                               tokenizer_files::Parts& parts) {
  metadata.refuse("tokenizer.ggml.remove_extra_whitespaces", false, "dropping runs of spaces");
  const bool adds_space = metadata.get("tokenizer.ggml.add_space_prefix", true);
  tokenizer_files::read_text_stages(sentencepiece_stages(adds_space), parts);
  parts.bpe.byte_fallback = parts.bpe.fuse_unk = true;
  add_scored_merges(metadata, tokens, parts);
  return true;
}

/// The same for byte-level BPE. `usual_split` may be null.
inline bool read_byte_level(const Settings& metadata, const char* usual_split,
                            tokenizer_files::Parts& parts) {
  auto name = metadata.get<std::string>("tokenizer.ggml.pre", "default");
  if (name == "default" && usual_split != nullptr) {
    name = usual_split;
    parts.assumptions.push_back("that 'tokenizer.ggml.pre', which the file leaves unset, is " + quote(name));
  }
  const Split& split = find_split(name);
  tokenizer_files::read_text_stages(tokenizer_files::byte_level_stages(split.rules), parts);
  parts.bpe.ignore_merges = split.keeps_whole_tokens;
  const std::string key = "tokenizer.ggml.merges";
  const std::string described = metadata.describe(key);
  for (const Json& merge : as_list(metadata.at(key), described))
    tokenizer_files::read_merge(as<std::string>(merge, "a merge"), parts.bpe);
  return split.adds_start;
}

/// `config` has the start and end tokens. A file may have no tokenizer.
inline Tokenizer read_tokenizer(const Settings& metadata, const Config& config, const char* usual_split) {
  const auto kind = metadata.get<std::string>("tokenizer.ggml.model", "none");
  if (kind == "none" || kind == "no_vocab") return {};
  if (!has_scores(metadata) && kind != "gpt2") {
    throw ModelError(metadata.describe("tokenizer.ggml.model") + " is " + quote(kind) +
                     ", and this library has only gpt2 and llama");
  }
  const std::vector<Token> tokens = read_tokens(metadata);
  tokenizer_files::Parts parts;
  add_vocabulary(tokens, parts);
  const bool usually_starts = has_scores(metadata) ? read_sentencepiece(metadata, tokens, parts)
                                                   : read_byte_level(metadata, usual_split, parts);
  if (metadata.get("tokenizer.ggml.add_bos_token", usually_starts) && config.start_token >= 0)
    parts.frame.before = {config.start_token};
  if (metadata.get("tokenizer.ggml.add_eos_token", false) && config.end_token >= 0)
    parts.frame.after = {config.end_token};
  return std::move(parts).assemble();
}

}  // namespace microgpt::detail::gguf
