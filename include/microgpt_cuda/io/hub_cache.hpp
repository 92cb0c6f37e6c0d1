// Models by their names on the Hugging Face hub, from the cache that its own tools fill. Nothing is fetched.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/io/file.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace microgpt::detail {

/// The first that the environment gives, in the order of huggingface_hub. Empty if it gives none.
inline std::filesystem::path hub_cache_folder() {
  const auto variable = [](const char* name) -> std::string {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
  };
  constexpr const char* places[][2] = {{"HF_HUB_CACHE", ""},
                                       {"HUGGINGFACE_HUB_CACHE", ""},
                                       {"HF_HOME", "/hub"},
                                       {"XDG_CACHE_HOME", "/huggingface/hub"},
                                       {"HOME", "/.cache/huggingface/hub"}};
  for (const auto& [name, below] : places) {
    if (variable(name).empty()) continue;
    const std::string folder = variable(name) + below;
    return folder == "~" || starts_with(folder, "~/") ? variable("HOME") + folder.substr(1) : folder;
  }
  return {};
}

/// A repository, such as "Qwen/Qwen3-0.6B" or "gpt2", or one GGUF file of it, as "owner/model/file.gguf".
class HubName {
 public:
  /// None for a `path` of another form, or one that is there: a user's own file always comes first.
  static std::optional<HubName> of(const std::filesystem::path& path) {
    HubName name;
    name.repository_ = path.string();
    const auto slashes = std::count(name.repository_.begin(), name.repository_.end(), '/');
    if (slashes == 2 && path.extension() == ".gguf") {
      name.repository_ = path.parent_path().string();
      name.file_ = path.filename().string();
    } else if (slashes > 1) {
      return std::nullopt;
    }
    if (path.empty() || !std::all_of(path.begin(), path.end(), is_plain) || is_present(path))
      return std::nullopt;
    return name;
  }

  /// Its folder or its file in the cache. A repository of GGUF files stands for one of them if no other model
  /// was fetched from it.
  std::optional<std::filesystem::path> cached() const {
    const std::optional<std::filesystem::path> folder = snapshot();
    if (!folder) return std::nullopt;
    const std::vector<std::filesystem::path> ggufs = cached_files(".gguf");
    const bool is_lone = ggufs.size() == 1 && !has_safetensors();
    const std::filesystem::path found = !file_.empty() ? *folder / file_ : is_lone ? ggufs[0] : *folder;
    return is_present(found) ? std::optional(found) : std::nullopt;
  }

  bool has_safetensors() const { return !cached_files(".safetensors").empty(); }

  /// Whether it is a repository of GGUF files, by its name or by what is cached, and names none of them.
  bool lacks_gguf_name() const {
    const bool says_so =
        repository_.find("GGUF") != std::string::npos || repository_.find("gguf") != std::string::npos;
    return file_.empty() && !has_safetensors() && (says_so || !cached_files(".gguf").empty());
  }

  /// Whether it has the form of the hub's oldest names, such as gpt2, which have no owner. One with a dot is
  /// more likely a file's.
  bool is_bare() const { return repository_.find_first_of("/.") == std::string::npos; }

  /// Whether it is more likely a hub's name than a mistyped path. A version, as in Llama-3.2-1B, looks like
  /// an extension but has digits.
  bool is_likely() const {
    const std::string extension = std::filesystem::path(repository_).extension().string();
    return repository_.find('/') != std::string::npos &&
           (extension.empty() || extension.find_first_of("0123456789") != std::string::npos);
  }

  /// The command that puts it in the cache: its one file, or else those that match `patterns`.
  std::string fetch_command(std::string_view patterns) const {
    return message("hf download ", repository_, " ", file_.empty() ? patterns : file_);
  }

 private:
  /// The folder of the revision that `main` had when it was last fetched.
  std::optional<std::filesystem::path> snapshot() const {
    const std::filesystem::path cache = hub_cache_folder();
    if (cache.empty()) return std::nullopt;
    const std::filesystem::path all = cache / ("models--" + replace_all(repository_, "/", "--"));
    std::string revision;
    std::ifstream(all / "refs" / "main") >> revision;
    return is_plain(revision) ? std::optional(all / "snapshots" / revision) : std::nullopt;
  }

  std::vector<std::filesystem::path> cached_files(const char* extension) const {
    return files_in(snapshot().value_or(""), extension);
  }

  /// Whether `part` is one name of the characters that the hub allows, none of which a shell acts on.
  static bool is_plain(const std::filesystem::path& part) {
    const std::string text = part.string();
    const auto is_word = [](char byte) {
      return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || (byte >= '0' && byte <= '9') ||
             byte == '_';
    };
    const auto is_allowed = [&](char byte) { return is_word(byte) || byte == '-' || byte == '.'; };
    return !text.empty() && is_word(text.front()) && is_word(text.back()) &&
           std::all_of(text.begin(), text.end(), is_allowed);
  }

  std::string repository_;
  std::string file_;
};

// Patterns given as file names work in every version of hf, which differ on how --include takes several.
inline constexpr const char* model_patterns = "'*.json' '*.jinja' merges.txt 'model*.safetensors'";
inline constexpr const char* adapter_patterns = "adapter_config.json adapter_model.safetensors";

/// Where `path` leads: into the cache if it is the name of something there, and otherwise to itself.
inline std::filesystem::path locate(const std::filesystem::path& path) {
  const std::optional<HubName> name = HubName::of(path);
  return name ? name->cached().value_or(path) : path;
}

/// What to add to the remedy for a `path` that leads nowhere, or to a cached folder that lacks a file.
inline std::string fetch_remedy(const std::filesystem::path& path, const char* patterns) {
  const std::optional<HubName> name = HubName::of(path);
  if (!name) return "";
  if (name->cached()) return ". To fetch what the cache lacks of it: " + name->fetch_command(patterns);
  return name->is_likely() ? ", or if it is on Hugging Face, get it with: " + name->fetch_command(patterns)
                           : "";
}

/// The same for a model, which may be one of a repository's GGUF files, or have no owner.
inline std::string model_remedy(const std::filesystem::path& path) {
  const std::optional<HubName> name = HubName::of(path);
  if (!name) return "";
  const bool is_cached = name->cached().has_value();
  const std::string name_a_file = "name one of its GGUF files, as " + path.string() + "/FILE.gguf";
  if (name->lacks_gguf_name()) {
    if (is_cached) return ". To use this repository, " + name_a_file;
    return name->is_likely() ? ", or if it is on Hugging Face, " + name_a_file : "";
  }
  if (!is_cached && name->is_bare()) {
    return ", or if it is on Hugging Face, give it as OWNER/" + path.string() +
           ", or if it has no owner there, get it with: " + name->fetch_command(model_patterns);
  }
  const bool may_be_gguf = is_cached && name->is_likely() && !name->has_safetensors();
  return (may_be_gguf ? ". If it has no safetensors, " + name_a_file : "") +
         fetch_remedy(path, model_patterns);
}

}  // namespace microgpt::detail
