// The names of microGPT's tensors where save code has grouped them in objects, such as attention/wq.
#pragma once

#include <cctype>
#include <cstddef>
#include <string>
#include <vector>

#include "microgpt_cuda/io/checkpoint/words.hpp"

namespace microgpt::detail {

/// The name that microgpt.py gives the tensor at `path`, or else `path`. One with no layer in its path is the
/// first layer's, so that a second of its kind is found to be given twice.
inline std::string ungrouped_name(const std::string& path) {
  std::vector<std::string> words = words_and_numbers(path);
  if (!words.empty() && words.back() == "weight") words.pop_back();
  if (words.empty()) return path;
  const std::string& last = words.back();
  const std::string before = words.size() > 1 ? words[words.size() - 2] : "";
  if (last == "wte" || last == "wpe") return last;
  if (before == "lm" && last == "head") return "lm_head";

  std::string layer = "layer0";
  for (std::size_t i = 0; i + 1 < words.size(); ++i) {
    const bool is_number = std::isdigit(static_cast<unsigned char>(words[i + 1][0])) != 0;
    if (is_number && has_word(words[i], {"layer", "layers", "block", "blocks", "h"}))
      layer = "layer" + words[i + 1];
  }
  if (before == "fc" && (last == "1" || last == "2")) return layer + ".mlp_fc" + last;
  const bool is_attention =
      has_word(last, {"wq", "wk", "wv", "wo"}) ||
      (has_word(last, {"q", "k", "v", "o"}) && has_word(before, {"w", "attn", "attention"}));
  return is_attention ? layer + ".attn_w" + last.back() : path;
}

}  // namespace microgpt::detail
