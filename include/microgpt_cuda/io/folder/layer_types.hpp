// The settings of a config.json that differ from layer to layer.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "microgpt_cuda/io/folder/settings.hpp"

namespace microgpt::detail {

/// The list under `key`, which must have an entry for each layer.
inline const Json::array_t& list_by_layer(const Settings& settings, const char* key, int layers) {
  const std::string name = settings.describe(key);
  const Json::array_t& list = as_list(settings.at(key), name);
  if (list.size() < static_cast<std::size_t>(layers))
    throw ModelError(message(name, " has ", list.size(), " entries for ", layers, " layers"));
  return list;
}

/// Which layers have a window: those that `layer_types` says, or without it those for which `slides(index)`.
template <class Rule>
std::vector<bool> sliding_layers(const Settings& settings, int layers, Rule slides) {
  require_few_layers(layers);
  std::vector<bool> sliding(layers);
  if (settings.find("layer_types") == nullptr) {
    for (int index = 0; index < layers; ++index) sliding[index] = slides(index);
    return sliding;
  }
  const std::string name = "an entry of " + settings.describe("layer_types");
  const Json::array_t& types = list_by_layer(settings, "layer_types", layers);
  for (int index = 0; index < layers; ++index) {
    const auto type = as<std::string>(types[index], name);
    sliding[index] = type == "sliding_attention";
    if (!sliding[index] && type != "full_attention" && type != "attention") {
      throw ModelError(name + " is " + quote(type) +
                       ", which this library lacks; use a model with full_attention and sliding_attention");
    }
  }
  return sliding;
}

/// Gives `config` a table of layers, in which the `sliding` ones have the config.json's window.
inline void read_windows(const Settings& settings, const std::vector<bool>& sliding, Config& config) {
  tabulate_layers(config);
  for (int index = 0; index < config.layers; ++index) {
    if (!sliding[index]) continue;
    const int window = config.own_layers[index].window = settings.get("sliding_window", 0);
    if (window == 0)
      refuse_value(settings.describe("sliding_window"), message("1 or more, since layer ", index, " slides"));
  }
}

/// For the families whose window counts only with `use_sliding_window`.
inline bool uses_window(const Settings& settings) {
  return settings.get("use_sliding_window", false) && settings.find("sliding_window") != nullptr;
}

}  // namespace microgpt::detail
