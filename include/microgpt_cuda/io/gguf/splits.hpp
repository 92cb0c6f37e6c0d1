// The stages of the tokenizers that a GGUF file can name, in the terms of tokenizer.json.
#pragma once

#include <string>
#include <string_view>

#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/io/tokenizer/byte_level.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace microgpt::detail::gguf {

/// What a value of tokenizer.ggml.pre stands for.
struct Split {
  const char* name;
  tokenizer_files::ByteLevelRules rules;
  bool keeps_whole_tokens = false;  ///< whether a piece that is a token skips the merges
  bool adds_start = false;          ///< where the file does not say
};

inline constexpr const char* llama3_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
inline constexpr const char* tekken_pattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
    R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// clang-format off
inline constexpr Split splits[] = {
    // name               pattern         digits NFC     whole  start
    {"gpt-2",            {nullptr,        false, false}, false, false},
    {"olmo",             {nullptr,        false, true},  false, false},  // Pythia's
    {"mpt",              {nullptr,        false, true},  false, false},
    {"smollm",           {nullptr,        true,  false}, false, false},
    {"starcoder",        {nullptr,        true,  false}, false, false},
    {"qwen2",            tokenizer_files::qwen2_rules,   false, false},
    {"deepseek-r1-qwen", tokenizer_files::qwen2_rules,   false, false},
    {"llama-bpe",        {llama3_pattern, false, false}, true,  true},
    {"llama3",           {llama3_pattern, false, false}, true,  true},
    {"llama-v3",         {llama3_pattern, false, false}, true,  true},
    {"smaug-bpe",        {llama3_pattern, false, false}, true,  false},  // SmolLM3's
    {"tekken",           {tekken_pattern, false, false}, true,  true}};  // Mistral NeMo's and Ministral's
// clang-format on

inline const Split& find_split(std::string_view name) {
  std::string known;
  for (const Split& split : splits) {
    if (name == split.name) return split;
    add_to_list(known, split.name);
  }
  throw ModelError("'tokenizer.ggml.pre' is " + quote(name) + ", and this library has only " + known);
}

/// With `adds_space`, a text gets a space before it, and again after each special token.
inline Json sentencepiece_stages(bool adds_space) {
  Json stages = Json::parse(R"({
      "normalizer": {"type": "Sequence", "normalizers": [
          {"type": "Prepend", "prepend": "\u2581"},
          {"type": "Replace", "pattern": {"String": " "}, "content": "\u2581"}]},
      "decoder": {"type": "Sequence", "decoders": [
          {"type": "Replace", "pattern": {"String": "\u2581"}, "content": " "},
          {"type": "ByteFallback"},
          {"type": "Fuse"},
          {"type": "Strip", "content": " ", "start": 1, "stop": 0}]}})");
  if (!adds_space) {
    stages["normalizer"]["normalizers"].erase(0);  // Prepend
    stages["decoder"]["decoders"].erase(3);        // Strip
  }
  return stages;
}

}  // namespace microgpt::detail::gguf
