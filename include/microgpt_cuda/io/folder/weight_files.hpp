// Which files of a Hugging Face folder hold its weights: one, or shards.
#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "microgpt_cuda/io/folder/other_weights.hpp"
#include "microgpt_cuda/io/folder/settings.hpp"

namespace microgpt::detail {

inline constexpr const char* single_file_name = "model.safetensors";
inline constexpr const char* shard_index_name = "model.safetensors.index.json";

inline std::set<std::string> shard_names(const Settings& index) {
  std::set<std::string> names;
  const std::string map = index.describe("weight_map");
  for (const auto& [tensor, value] : as_object(index.at("weight_map"), map)) {
    const auto name = as<std::string>(value, "each entry of " + map);
    // Only the name is checked, since in Hugging Face's cache every file is a link out of its folder.
    const bool is_dots = name.find_first_not_of('.') == std::string::npos;
    if (is_dots || name.find_first_of(std::string("/\\\0", 3)) != std::string::npos) {
      throw ModelError(message(shard_index_name, " lists the shard ", quote(name),
                               ", which is not a plain file name; keep the shards beside it"));
    }
    names.insert(name);
  }
  return names;
}

inline std::set<std::string> weight_file_names(const std::filesystem::path& folder) {
  if (is_present(folder / single_file_name)) return {single_file_name};
  if (is_present(folder / shard_index_name)) return shard_names(Settings::read(folder / shard_index_name));
  if (is_present(folder / "pytorch_model.bin") || is_present(folder / "pytorch_model.bin.index.json")) {
    throw ModelError(
        "its weights are a pickle, pytorch_model.bin; download model.safetensors, or write it with "
        "transformers: AutoModelForCausalLM.from_pretrained(folder).save_pretrained(folder)");
  }
  refuse_other_weights(folder);
  throw ModelError(
      message("it has neither ", single_file_name, " nor ", shard_index_name, "; download the weights too"));
}

}  // namespace microgpt::detail
