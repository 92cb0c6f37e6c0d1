// The stages of byte-level BPE in the terms of tokenizer.json, for the files that only name theirs.
#pragma once

#include "microgpt_cuda/io/json.hpp"

namespace microgpt::detail::tokenizer_files {

inline constexpr const char* qwen2_pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
                                             R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// The defaults are GPT-2's.
struct ByteLevelRules {
  const char* pattern = nullptr;  ///< that cuts a text into pieces, where GPT-2's does not
  bool single_digits = false;     ///< whether each digit is cut out before that
  bool composes = false;          ///< whether a text is brought to NFC first
};

inline constexpr ByteLevelRules qwen2_rules{qwen2_pattern, false, true};

inline Json byte_level_stages(const ByteLevelRules& rules, bool add_prefix_space = false) {
  Json steps = Json::array();
  if (rules.single_digits) steps.push_back({{"type", "Digits"}, {"individual_digits", true}});
  if (rules.pattern != nullptr)
    steps.push_back({{"type", "Split"}, {"pattern", {{"Regex", rules.pattern}}}, {"behavior", "Isolated"}});
  steps.push_back({{"type", "ByteLevel"},
                   {"add_prefix_space", add_prefix_space},
                   {"use_regex", rules.pattern == nullptr}});
  Json stages;
  if (rules.composes) stages["normalizer"]["type"] = "NFC";
  stages["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", steps}};
  stages["decoder"]["type"] = "ByteLevel";
  return stages;
}

}  // namespace microgpt::detail::tokenizer_files
