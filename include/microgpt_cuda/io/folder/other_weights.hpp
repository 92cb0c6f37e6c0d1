// Weights in a folder that the loader does not read: what they are, and what to do about them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <system_error>

#include "microgpt_cuda/io/file.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace microgpt::detail {

inline constexpr const char* how_to_merge =
    "to run the adapter, give its folder as LoadOptions::lora, with the model that it was trained on";

/// The files that show `folder` to hold an adapter, such as LoRA's, if it does.
inline std::optional<std::string> find_adapter(const std::filesystem::path& folder) {
  std::string names;
  for (const char* name :
       {"adapter_config.json", "adapter_model.safetensors", "adapter_model.bin", "adapters.safetensors"}) {
    std::error_code unknown;
    if (std::filesystem::exists(folder / name, unknown)) add_to_list(names, name);
  }
  return names.empty() ? std::nullopt : std::optional(names);
}

/// For a folder with no model that can be read: throws a ModelError if it has weights of another kind.
inline void refuse_other_weights(const std::filesystem::path& folder) {
  if (const auto adapter = find_adapter(folder))
    throw ModelError(message("it holds an adapter (", *adapter, ") and no whole model; ", how_to_merge));
  if (const auto ggufs = files_in(folder, ".gguf"); !ggufs.empty())
    throw ModelError(quote(ggufs[0].filename().string()) +
                     " is a GGUF file; give its path, not its folder's");
}

}  // namespace microgpt::detail
