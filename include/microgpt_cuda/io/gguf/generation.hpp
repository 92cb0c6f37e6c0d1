// How a GGUF file wants its model run.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/folder/generation.hpp"
#include "microgpt_cuda/io/gguf/tokenizer.hpp"

namespace microgpt::detail::gguf {

/// Sets the start token, and the end tokens: those that the file names, and those that are written as such.
inline void read_special_tokens(const Settings& metadata, Config& config) {
  const auto id = [&](const char* kind, int unset) {
    const std::string key = message("tokenizer.ggml.", kind, "_token_id");
    const std::vector<int> ids = special_ids(metadata, metadata, key, unset, config.vocabulary);
    return ids.empty() ? -1 : ids[0];
  };
  std::vector<int> ends;
  const auto add_end = [&](int token) {
    if (token >= 0 && std::count(ends.begin(), ends.end(), token) == 0) ends.push_back(token);
  };
  config.start_token = id("bos", has_scores(metadata) ? 1 : -1);  // SentencePiece's own are 1 and 2
  for (const int token : {id("eos", has_scores(metadata) ? 2 : -1), id("eot", -1), id("eom", -1)})
    add_end(token);
  if (const Json* tokens = metadata.find("tokenizer.ggml.tokens"); tokens != nullptr && tokens->is_array()) {
    for (const std::string_view marker : end_markers) {
      const auto place = std::find(tokens->begin(), tokens->end(), Json(marker)) - tokens->begin();
      if (place < std::min<std::ptrdiff_t>(config.vocabulary, tokens->size()))
        add_end(static_cast<int>(place));
    }
  }
  set_end_tokens(ends, config);
}

/// The file's sampling settings, under the names of the generation_config.json that they came from. It does
/// not record `do_sample`, which a model that has such settings meant.
inline Settings generation_settings(const Settings& metadata) {
  constexpr std::pair<const char*, const char*> names[] = {{"temp", "temperature"},
                                                           {"top_k", "top_k"},
                                                           {"top_p", "top_p"},
                                                           {"min_p", "min_p"},
                                                           {"penalty_repeat", "repetition_penalty"}};
  Json settings = Json::object();
  for (const auto& [key, name] : names) {
    if (const Json* value = metadata.find(message("general.sampling.", key))) settings[name] = *value;
  }
  const bool samples =
      settings.contains("temperature") || settings.contains("top_k") || settings.contains("top_p");
  settings["do_sample"] = samples;
  return {std::move(settings), "general.sampling"};
}

}  // namespace microgpt::detail::gguf
