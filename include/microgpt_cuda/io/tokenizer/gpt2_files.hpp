// vocab.json with merges.txt, read as transformers' GPT2Tokenizer and Qwen2Tokenizer read them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/io/tokenizer/byte_level.hpp"
#include "microgpt_cuda/io/tokenizer/fields.hpp"
#include "microgpt_cuda/io/tokenizer/parts.hpp"
#include "microgpt_cuda/io/tokenizer/side_files.hpp"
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

/// The stages of a class of transformers, as a tokenizer.json would give them.
inline Json stages_of_class(const std::string& name, bool add_prefix_space) {
  const bool is_qwen2 = name == "Qwen2Tokenizer" || name == "Qwen2TokenizerFast";
  if (!is_qwen2 && name != "GPT2Tokenizer" && name != "GPT2TokenizerFast")
    throw ModelError("the tokenizer_class " + quote(name) + " needs a tokenizer.json; " + how_to_convert);
  return byte_level_stages(is_qwen2 ? qwen2_rules : ByteLevelRules{}, add_prefix_space);
}

/// These files hold no stages, so only a class whose stages are known will do.
inline void read_gpt2_rules(const Json& settings, Parts& parts) {
  const Json stages = stages_of_class(field_or<std::string>(settings, "tokenizer_class", "GPT2Tokenizer"),
                                      field_or(settings, "add_prefix_space", false));
  read_text_stages(stages, parts);
  const auto add_if_asked = [&](const char* setting, const char* token, std::vector<int>& ids) {
    const int id = add_special_token(field(settings, token), parts);
    if (field_or(settings, setting, false) && id != Bpe::none) ids = {id};
  };
  add_if_asked("add_bos_token", "bos_token", parts.frame.before);
  add_if_asked("add_eos_token", "eos_token", parts.frame.after);
}

}  // namespace microgpt::detail::tokenizer_files
