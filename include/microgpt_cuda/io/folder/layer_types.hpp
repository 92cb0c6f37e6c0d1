// The settings of a config.json that differ from layer to layer.
#pragma once

#include <cstddef>
#include <string>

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

/// Whether an entry of `layer_types` gives its layer a window.
inline bool is_sliding_type(const Settings& settings, const Json& entry) {
  const std::string name = "an entry of " + settings.describe("layer_types");
  const auto type = as<std::string>(entry, name);
  if (type == "sliding_attention") return true;
  if (type == "full_attention" || type == "attention") return false;
  throw ModelError(name + " is " + quote(type) +
                   ", which this library lacks; use a model with full_attention and sliding_attention");
}

/// Gives `config` a table of layers. The config.json's window goes to the layers that `layer_types` says, or
/// without that setting to those for which `slides(index)`.
template <class Rule>
void read_windows(const Settings& settings, Rule slides, Config& config) {
  tabulate_layers(config);
  const bool is_listed = settings.find("layer_types") != nullptr;
  const auto has_window = [&](int index) {
    if (!is_listed) return slides(index);
    return is_sliding_type(settings, list_by_layer(settings, "layer_types", config.layers)[index]);
  };
  for (int index = 0; index < config.layers; ++index) {
    if (!has_window(index)) continue;
    const int window = settings.get("sliding_window", 0);
    if (window == 0)
      refuse_value(settings.describe("sliding_window"), message("1 or more, since layer ", index, " slides"));
    config.own_layers[index].window = window;
  }
}

/// For the families whose window counts only with `use_sliding_window`.
inline bool uses_window(const Settings& settings) {
  return settings.get("use_sliding_window", false) && settings.find("sliding_window") != nullptr;
}

}  // namespace microgpt::detail
