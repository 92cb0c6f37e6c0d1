// The tokenizer of a Hugging Face folder. docs/tokenizers.md says what is read and what is refused.
#pragma once

#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/folder/files.hpp"
#include "microgpt_cuda/io/tokenizer/gpt2_files.hpp"
#include "microgpt_cuda/io/tokenizer/parser.hpp"
#include "microgpt_cuda/io/tokenizer/side_files.hpp"
#include "microgpt_cuda/model/tokenizer.hpp"

namespace microgpt::detail::tokenizer_files {

/// Calls `use` with the JSON object at `path`, if the file is there. Its errors get the file's name.
template <class Use>
void with_object(const std::filesystem::path& path, Use use) {
  if (!is_present(path)) return;
  Json json = read_folder_json(path);
  naming(path.filename().string(), [&] { use(std::move(json)); });
}

/// Adds the tokens that only the side files list, and then calls `use` with their settings, which start as
/// given.
template <class Use>
void read_side_files(const std::filesystem::path& folder, Json settings, Parts& parts, Use use) {
  const auto lay_over = [&](const Json& json) { settings.update(json); };
  std::string names = "tokenizer_config.json";
  with_object(folder / names, lay_over);
  const bool lists_added_tokens = !field(settings, "added_tokens_decoder").is_null();
  if (!lists_added_tokens) {
    with_object(folder / "added_tokens.json", [&](const Json& json) { read_added_tokens_json(json, parts); });
    with_object(folder / "special_tokens_map.json", [&](const Json& json) {
      lay_over(json);
      names += " or special_tokens_map.json";
    });
  }
  naming(names, [&] {
    if (lists_added_tokens) read_added_tokens_decoder(field(settings, "added_tokens_decoder"), parts);
    read_special_tokens(settings, parts);
    use(settings, parts);
    note_contradictions(settings, parts);
  });
}

inline Tokenizer read_single_file(const std::filesystem::path& folder) {
  Parts parts = read_tokenizer_file(folder / "tokenizer.json");
  try {
    read_side_files(folder, Json::object(), parts, read_legacy);
  } catch (const ModelError& error) {
    parts.assumptions.push_back(
        message("that tokenizer.json is whole without a damaged file (", error.what(), ")"));
  }
  return naming("tokenizer.json", [&] { return std::move(parts).assemble(); });
}

inline Tokenizer read_gpt2_files(const std::filesystem::path& folder) {
  Parts parts;
  with_object(folder / "vocab.json", [&](const Json& json) { read_vocabulary(json, parts.bpe); });
  Json usual;
  for (const char* key : {"bos_token", "eos_token", "unk_token"}) usual[key] = "<|endoftext|>";
  read_side_files(folder, usual, parts, read_gpt2_rules);
  const std::string merges = read_folder_text(folder / "merges.txt");
  naming("merges.txt", [&] {
    read_merges_txt(merges, parts.bpe);
    require_all_merges(parts);
  });
  return naming("vocab.json", [&] { return std::move(parts).assemble(); });
}

inline Tokenizer read_tokenizer(const std::filesystem::path& folder) {
  if (std::error_code failure; !std::filesystem::is_directory(folder, failure)) {
    if (failure && is_present(folder))
      throw ModelError("cannot open " + quote(folder.string()) + ": " + failure.message());
    throw ModelError(quote(folder.string()) + " is not a folder; give the one that has the tokenizer");
  }
  const auto has = [&](const char* name) { return is_present(folder / name); };
  if (has("tokenizer.json")) return read_single_file(folder);
  if (has("vocab.json") && has("merges.txt")) return read_gpt2_files(folder);
  if (has("tokenizer.model")) {
    throw ModelError(message("tokenizer.model is in SentencePiece's own format, and there is no ",
                             "tokenizer.json; ", how_to_convert));
  }
  for (const char* name : {"vocab.json", "merges.txt", "vocab.txt", "tekken.json", "tokenizer_config.json"}) {
    if (!has(name)) continue;
    throw ModelError(message("the folder has ", name, ", but neither tokenizer.json nor both of ",
                             "vocab.json and merges.txt; download them too"));
  }
  return {};
}

}  // namespace microgpt::detail::tokenizer_files
