// The tokenizer of a Hugging Face folder. docs/tokenizers.md says what is read and what is refused.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/file.hpp"
#include "microgpt_cuda/io/folder/settings.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/io/text.hpp"
#include "microgpt_cuda/io/tokenizer/gpt2_files.hpp"
#include "microgpt_cuda/io/tokenizer/single_file.hpp"
#include "microgpt_cuda/model/tokenizer.hpp"

namespace microgpt {
namespace detail::tokenizer_files {

inline constexpr std::size_t max_file_bytes = std::size_t{1} << 27;

/// Calls `use` with the text of the file at `path`. A failure of either is a ModelError that names the file.
template <class Use>
void with_text(const std::filesystem::path& path, Use use) {
  try {
    const std::string bytes = read_file(path, max_file_bytes);
    refuse_lfs_pointer(bytes, "it");
    use(decode_text(bytes));
  } catch (const Error& error) {
    throw ModelError(path.filename().string() + ": " + error.what());
  }
}

inline Json parse_object(const std::string& text) {
  try {
    Json json = parse_json(without_python_constants(text), "the file");
    as_object(json, "the file");
    return json;
  } catch (const ModelError& error) {
    throw ModelError(message(error.what(), "; download it again"));
  }
}

/// The same for a JSON object, and nothing if the file is not there.
template <class Use>
void with_object(const std::filesystem::path& path, Use use) {
  if (is_present(path)) with_text(path, [&](const std::string& text) { use(parse_object(text)); });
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
      settings.update(json);
      settings_files += " or special_tokens_map.json";
    });
  }
  try {
    read_gpt2_rules(settings, parts);
    if (lists_added_tokens) read_added_tokens_decoder(field(settings, "added_tokens_decoder"), parts);
    read_special_tokens(settings, parts);
  } catch (const ModelError& error) {
    throw ModelError(settings_files + ": " + error.what());
  }
  with_text(folder / "merges.txt", [&](const std::string& text) {
    read_merges_txt(text, parts.bpe);
    require_all_merges(parts);
  });
  return std::move(parts).assemble();
}

}  // namespace detail::tokenizer_files

/// Reads tokenizer.json, or else vocab.json with merges.txt. A folder with no tokenizer files at all gives
/// an empty Tokenizer. Anything else that cannot be read exactly is a ModelError.
inline Tokenizer load_tokenizer(const std::filesystem::path& folder) {
  namespace files = detail::tokenizer_files;
  if (std::error_code unknown; !std::filesystem::is_directory(folder, unknown)) {
    throw ModelError(detail::quote(folder.string()) +
                     " is not a folder; give the one that has the tokenizer");
  }
  const auto has = [&](const char* name) { return detail::is_present(folder / name); };
  if (has("tokenizer.json")) {
    Tokenizer tokenizer;
    files::with_object(folder / "tokenizer.json",
                       [&](const detail::Json& json) { tokenizer = files::read_tokenizer_json(json); });
    return tokenizer;
  }
  if (has("vocab.json") && has("merges.txt")) return files::read_gpt2_files(folder);
  if (has("tokenizer.model")) {
    throw ModelError(detail::message("tokenizer.model is in SentencePiece's own format, and there is no ",
                                     "tokenizer.json; ", files::how_to_convert));
  }
  for (const char* name : {"vocab.json", "merges.txt", "vocab.txt", "tokenizer_config.json"}) {
    if (!has(name)) continue;
    throw ModelError(detail::message("the folder has ", name, ", but neither tokenizer.json nor both of ",
                                     "vocab.json and merges.txt; download them too"));
  }
  return {};
}

}  // namespace microgpt
