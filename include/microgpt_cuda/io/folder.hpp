// A Hugging Face folder as a Model. docs/models.md has the rules.
#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/folder/chat_template.hpp"
#include "microgpt_cuda/io/folder/gemma3.hpp"
#include "microgpt_cuda/io/folder/generation.hpp"
#include "microgpt_cuda/io/folder/gpt2.hpp"
#include "microgpt_cuda/io/folder/gpt_neox.hpp"
#include "microgpt_cuda/io/folder/llama.hpp"
#include "microgpt_cuda/io/folder/mistral.hpp"
#include "microgpt_cuda/io/folder/other_weights.hpp"
#include "microgpt_cuda/io/folder/qwen.hpp"
#include "microgpt_cuda/io/folder/smollm3.hpp"
#include "microgpt_cuda/io/load_options.hpp"
#include "microgpt_cuda/io/tokenizer_files.hpp"
#include "microgpt_cuda/model/model.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace microgpt::detail {

/// How to read the models of one `model_type`.
struct Family {
  const char* model_type;
  const char* tensor_prefix;
  Config (*config)(const Settings&);
  Weights (*weights)(FolderTensors&, Config&);  ///< unties the config's head where the files do
};

inline constexpr Family families[] = {{"gemma3_text", "model.", gemma3_config, gemma3_weights},
                                      {"gpt2", "transformer.", gpt2_config, gpt2_weights},
                                      {"gpt_neox", "gpt_neox.", gpt_neox_config, gpt_neox_weights},
                                      {"llama", "model.", llama_config, llama_weights},
                                      {"ministral", "model.", mistral_config, llama_weights},
                                      {"mistral", "model.", mistral_config, llama_weights},
                                      {"qwen2", "model.", qwen2_config, llama_weights},
                                      {"qwen3", "model.", qwen3_config, llama_weights},
                                      {"smollm3", "model.", smollm3_config, llama_weights}};

inline std::string family_names() {
  std::string names;
  for (const Family& family : families) add_to_list(names, family.model_type);
  return names;
}

/// Null for an architecture that this library lacks.
inline const Family* find_family(const Settings& settings) {
  for (const Family& family : families) {
    if (settings.get<std::string>("model_type") == family.model_type) return &family;
  }
  return nullptr;
}

inline Settings read_config_file(const std::filesystem::path& folder) {
  if (is_present(folder / "config.json")) return Settings::read(folder / "config.json");
  refuse_other_weights(folder);
  throw ModelError(is_present(folder / "snapshots")
                       ? "this directory is a model's whole cache; give one of the folders in its snapshots/"
                       : "this directory has no config.json; give a Hugging Face model's folder, or a file");
}

/// Whether the config.json in `folder` is not transformers'. A damaged one may be, so that loading reports
/// it.
inline bool has_other_config(const std::filesystem::path& folder) try {
  const Settings settings = read_config_file(folder);
  if (settings.mentions("transformers_version")) return false;
  return settings.find("model_type") == nullptr || find_family(settings) == nullptr;
} catch (const Error&) {
  return false;
}

/// Whether transformers gives this name to a folder's config or weights. Other models may lie beside them.
inline bool is_part_of_folder(const std::filesystem::path& file) {
  const std::string name = file.string();
  const auto is_shard = [&](const char* start, const char* extension) {
    return starts_with(name, start) && name.find("-of-") != std::string::npos &&
           file.extension() == extension;
  };
  return name == "config.json" || name == single_file_name || name == shard_index_name ||
         name == "pytorch_model.bin" || name == "pytorch_model.bin.index.json" ||
         is_shard("model-0", ".safetensors") || is_shard("pytorch_model-0", ".bin");
}

/// The folder that `path` stands for: itself, or the one whose config or weights it names.
inline std::optional<std::filesystem::path> folder_at(const std::filesystem::path& path) {
  std::error_code unknown;
  if (std::filesystem::is_directory(path, unknown)) return path;
  if (!is_part_of_folder(path.filename()) || !is_present(path)) return std::nullopt;
  // A microGPT checkpoint can have such a name too, and a config.json of its own beside it.
  std::filesystem::path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (!is_present(folder / "config.json") || has_other_config(folder)) return std::nullopt;
  return folder;
}

/// Whether the config and all the weights are there. A hub's cache holds only the files that were asked for.
inline bool has_whole_model(const std::filesystem::path& folder) try {
  const auto is_there = [&](const std::string& name) { return is_present(folder / name); };
  const std::set<std::string> weights = weight_file_names(folder);
  return is_there("config.json") && std::all_of(weights.begin(), weights.end(), is_there);
} catch (const Error&) {
  return false;
}

/// Reads no weight but those that an adapter changes: the rest stay in their mapped files.
inline Model read_folder(const std::filesystem::path& folder, const LoadOptions& options = {}) {
  const Settings settings = read_config_file(folder);
  const Family* family = find_family(settings);
  if (family == nullptr) {
    throw ModelError(settings.describe("model_type") + " is " +
                     quote(settings.get<std::string>("model_type")) +
                     ", an architecture that this library lacks; use one of " + family_names());
  }
  settings.refuse("quantization_config", nullptr, "quantized weights");
  settings.refuse("is_causal", true, "attention to later tokens");
  settings.refuse("per_layer_config", nullptr, "settings that differ by layer");
  // Before there was a generation_config.json, its settings stood in config.json.
  const std::filesystem::path generation_path = folder / "generation_config.json";
  const Settings generation = is_present(generation_path) ? Settings::read(generation_path) : settings;

  Model model;
  Config& config = model.config = family->config(settings);
  simplify_layers(config);
  read_special_tokens(generation, settings, config);
  validate(config);
  model.defaults = read_defaults(generation);
  model.assumptions = ignored_settings(generation);
  if (config.rotary && has_dynamic_scaling(settings)) {
    model.assumptions.push_back(message("that max_position_embeddings, ", config.context,
                                        ", is context enough: within it, 'dynamic' scaling is plain RoPE"));
  }
  take_chat_templates(folder, model);

  FolderTensors tensors(folder, family->tensor_prefix);
  if (options.lora) tensors.merge(lora::Adapter::read(*options.lora, family->tensor_prefix, options.type));
  model.weights = family->weights(tensors, config);
  tensors.require_all_taken();
  config.type = tensors.matrix_type();
  const auto assume = [&](const std::vector<std::string>& more) {
    model.assumptions.insert(model.assumptions.end(), more.begin(), more.end());
  };
  assume(tensors.assumptions());
  // Some tools save the merged weights beside the adapter, which would then be applied twice.
  if (const auto adapter = find_adapter(folder); adapter && !options.lora) {
    assume({message("that the adapter (", *adapter,
                    ") is merged already or not wanted, so it is not applied (", how_to_merge, ")")});
  }

  model.tokenizer = tokenizer_files::or_unreadable([&] { return tokenizer_files::read_tokenizer(folder); });
  assume(model.tokenizer.assumptions());
  if (model.tokenizer.size() > config.vocabulary) {
    model.assumptions.push_back(message("that the tokenizer is this model's, though it has ",
                                        model.tokenizer.size(), " tokens and the model ", config.vocabulary));
  }
  return model;
}

}  // namespace microgpt::detail
