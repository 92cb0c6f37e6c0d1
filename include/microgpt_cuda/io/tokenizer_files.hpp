// The tokenizer of a Hugging Face folder. docs/models.md says what is read and what is refused.
#pragma once

#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/folder/files.hpp"
#include "microgpt_cuda/io/tokenizer/gpt2_files.hpp"
#include "microgpt_cuda/io/tokenizer/single_file.hpp"
#include "microgpt_cuda/model/tokenizer.hpp"

namespace microgpt::detail::tokenizer_files {

/// Calls `use` with the JSON object at `path`, if the file is there. Its errors get the file's name.
template <class Use>
void with_object(const std::filesystem::path& path, Use use) {
  if (!is_present(path)) return;
  Json json = read_folder_json(path);
  naming(path.filename().string(), [&] { use(std::move(json)); });
}

inline Tokenizer read_gpt2_files(const std::filesystem::path& folder) {
  Parts parts;
  Json settings = Json::object();
  std::string settings_files = "tokenizer_config.json";
  with_object(folder / "vocab.json", [&](const Json& json) { read_vocabulary(json, parts.bpe); });
  with_object(folder / "tokenizer_config.json", [&](Json json) { settings = std::move(json); });
  const bool lists_added_tokens = settings.contains("added_tokens_decoder");
  if (!lists_added_tokens) {
    with_object(folder / "added_tokens.json", [&](const Json& json) { read_added_tokens_json(json, parts); });
    with_object(folder / "special_tokens_map.json", [&](const Json& json) {
      for (const auto& [key, token] : as_object(json, "the file")) settings[key] = token;
      settings_files += " or special_tokens_map.json";
    });
  }
  naming(settings_files, [&] {
    read_gpt2_rules(settings, parts);
    if (lists_added_tokens) read_added_tokens_decoder(field(settings, "added_tokens_decoder"), parts);
    read_special_tokens(settings, parts);
  });
  const std::string merges = read_folder_text(folder / "merges.txt");
  naming("merges.txt", [&] {
    read_merges_txt(merges, parts.bpe);
    require_all_merges(parts);
  });
  return std::move(parts).assemble();
}

inline Tokenizer read_tokenizer(const std::filesystem::path& folder) {
  if (std::error_code unknown; !std::filesystem::is_directory(folder, unknown)) {
    throw ModelError(quote(folder.string()) + " is not a folder; give the one that has the tokenizer");
  }
  const auto has = [&](const char* name) { return is_present(folder / name); };
  if (has("tokenizer.json")) {
    Tokenizer tokenizer;
    with_object(folder / "tokenizer.json", [&](const Json& json) { tokenizer = read_tokenizer_json(json); });
    return tokenizer;
  }
  if (has("vocab.json") && has("merges.txt")) return read_gpt2_files(folder);
  if (has("tokenizer.model")) {
    throw ModelError(message("tokenizer.model is in SentencePiece's own format, and there is no ",
                             "tokenizer.json; ", how_to_convert));
  }
  for (const char* name : {"vocab.json", "merges.txt", "vocab.txt", "tokenizer_config.json"}) {
    if (!has(name)) continue;
    throw ModelError(message("the folder has ", name, ", but neither tokenizer.json nor both of ",
                             "vocab.json and merges.txt; download them too"));
  }
  return {};
}

}  // namespace microgpt::detail::tokenizer_files
