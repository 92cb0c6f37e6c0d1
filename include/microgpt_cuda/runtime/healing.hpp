// Token healing. A prompt that stops inside a word ends in a token that the model has seldom seen there. So
// that token is taken back, and the first one drawn must start with its text.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/model.hpp"
#include "microgpt_cuda/model/strings.hpp"
#include "microgpt_cuda/runtime/options.hpp"

namespace microgpt::detail {

struct Healing {
  int taken_back;        ///< how many of the prompt's last tokens
  TokenMask first_draw;  ///< those that start with their text
};

/// The texts of the prompt's last token, of its last two, and so on. They reach back to neither a special
/// token nor the first, which must be fed.
inline std::vector<std::string> tails_of(const std::vector<int>& prompt, const Tokenizer& tokenizer) {
  constexpr std::size_t most_tokens = 8;
  std::vector<std::string> tails;
  for (auto id = prompt.rbegin(); id + 1 < prompt.rend() && tails.size() < most_tokens; ++id) {
    if (!tokenizer.has_text(*id)) break;
    tails.push_back(tokenizer.tokens()[*id] + (tails.empty() ? "" : tails.back()));
  }
  return tails;
}

/// Takes back the longest tail that some token goes on from. Nothing, if there is none.
inline std::optional<Healing> heal(const std::vector<int>& prompt, const Model& model,
                                   const Options& options) {
  const std::vector<std::string> tails = tails_of(prompt, model.tokenizer);
  const std::vector<std::string>& tokens = model.tokenizer.tokens();
  std::vector<TokenMask> found(tails.size(), TokenMask(model.config.vocabulary));
  std::size_t longest = 0;
  for (int id = 0; id < std::min(model.tokenizer.size(), model.config.vocabulary); ++id) {
    for (std::size_t i = 0; i < tails.size() && tails[i].size() <= tokens[id].size(); ++i) {
      if (!starts_with(tokens[id], tails[i]) || model.config.is_end(id) || bans(options, id)) continue;
      found[i].allow(id);
      if (tokens[id].size() > tails[i].size()) longest = std::max(longest, i + 1);
    }
  }
  if (longest == 0) return std::nullopt;
  return Healing{static_cast<int>(longest), std::move(found[longest - 1])};
}

}  // namespace microgpt::detail
