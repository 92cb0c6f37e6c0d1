// Finding microGPT's tensors in JSON. Wrappers differ, but the tensors' names are the same everywhere.
#pragma once

#include <algorithm>
#include <cctype>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "microgpt_cuda/io/checkpoint/grouped_names.hpp"
#include "microgpt_cuda/io/checkpoint/json_search.hpp"
#include "microgpt_cuda/io/checkpoint/tensor_names.hpp"
#include "microgpt_cuda/io/file.hpp"

namespace microgpt::detail {

/// Whether `value` is a list of numbers, or of such lists.
inline bool is_tensor(const Json& value) {
  const Json* first = &value;
  while (first->is_array() && !first->empty()) first = &first->front();
  return first != &value && (first->is_number() || first->is_null());
}

inline bool is_rows(const Json& value) {
  return value.is_array() && !value.empty() && value.front().is_array();
}

inline Matrix to_matrix(const std::string& name, const Json& rows) {
  const std::string what = "tensor " + quote(name);
  const std::size_t columns = rows.front().size();
  if (std::any_of(rows.begin(), rows.end(),
                  [&](const Json& row) { return !row.is_array() || row.size() != columns; })) {
    throw ModelError(what + " has rows of different lengths");
  }
  Matrix matrix(static_cast<int>(rows.size()), static_cast<int>(columns));
  auto value = matrix.values.begin();
  for (const Json& row : rows) {
    for (const Json& number : row) {
      if (!number.is_number()) {
        const auto index = value - matrix.values.begin();
        throw ModelError(message(
            what, " holds ", number.is_null() ? "NaN, Infinity or null" : number.type_name(), " at [",
            index / columns, ", ", index % columns, "], not a number; train or export the model again"));
      }
      *value++ = number.get<float>();
    }
  }
  return matrix;
}

/// The token embedding that `place` holds, or null.
inline const Json* find_embedding(const Place& place) {
  for (const auto& [key, value] : place.entries()) {
    if (is_rows(value) && tensor_name(key) == "wte") return &value;
  }
  return nullptr;
}

/// Of the `holders` of a `wte`, the one that `path` names, or else the one that is most plainly the model.
inline const Place& choose_holder(const Places& holders, const std::optional<std::string>& path) {
  if (holders.empty()) throw ModelError("the JSON holds no tensor 'wte', so it is not a microGPT checkpoint");
  const auto merit = [&](const Place* place) {
    if (path) return place->path == *path ? 1 : -1;
    if (place->in_training_state) return 0;
    const std::string key = place->path.substr(place->path.rfind('/') + 1);
    return place->parent == nullptr || key == "state_dict" || key == "weights" || key == "model" ? 2 : 1;
  };
  std::vector<int> merits;
  merits.reserve(holders.size());
  for (const Place* place : holders) merits.push_back(merit(place));
  const auto best = std::max_element(merits.begin(), merits.end());
  if (*best >= 0 && std::count(merits.begin(), merits.end(), *best) == 1)
    return *holders[best - merits.begin()];

  std::vector<std::string> paths;
  for (const Place* place : holders) paths.push_back(place->path);
  const std::string choices = "the JSON holds tensors at " + quote_some(paths);
  if (path) throw OptionError("LoadOptions::tensors is " + quote(*path) + ", but " + choices);
  throw ModelError(choices + "; choose one with LoadOptions::tensors");
}

/// Whether `value`, which stands beside the known tensors as `name`, is weights. At the top of a file,
/// where notes stand too, it must have a weight's name or one of the model's sizes.
inline bool is_weight(const std::string& name, const Json& value, const Json& embedding, bool at_top) {
  const bool in_layer = starts_with(name, "layer") && std::isdigit(static_cast<unsigned char>(name[5])) != 0;
  if (in_layer || name == "wte" || name == "wpe" || name == "lm_head") return !value.is_object();
  if (is_training_state(name)) return false;
  const bool named = has_word(name, {"gain", "gamma", "bias", "gate", "scale"});
  if (!is_tensor(value)) return named && !at_top && value.is_number();
  const std::size_t size = value.front().is_array() ? value.front().size() : value.size();
  const std::size_t width = embedding.front().size();
  return named || !at_top || size == width || size == 4 * width || size == embedding.size();
}

/// The tensors that go with the embedding in `holder`. Where no layer stands beside it under microgpt.py's
/// names, they may be grouped in objects, inside `holder` or beside it.
inline NamedMatrices read_tensors(const Place& holder) {
  const Json& embedding = *find_embedding(holder);
  const auto is_layers = [](const auto& entry) { return tensor_name(entry.first) == "layer0.mlp_fc1"; };
  const bool grouped = std::none_of(holder.entries().begin(), holder.entries().end(), is_layers);
  const Place& scope = grouped && holder.parent != nullptr ? *holder.parent : holder;
  NamedMatrices tensors;
  std::set<const Place*> apart;  // settings, or another copy of the tensors
  for (const Place& place : places_in(*scope.value)) {
    const Json* own = place.parent == nullptr ? nullptr : find_embedding(place);
    const bool seems_apart = apart.count(place.parent) != 0 || own != nullptr ||
                             has_word(place.path, {"config", "hyperparams", "metadata"});
    if (seems_apart && own != &embedding) {
      apart.insert(&place);
      continue;
    }
    const std::string prefix = place.parent == nullptr ? "" : place.path + "/";
    for (const auto& [key, value] : place.entries()) {
      std::string name = prefix + tensor_name(key);
      if (grouped && is_rows(value) && (!place.in_training_state || &value == &embedding))
        name = ungrouped_name(name);
      if (!is_weight(name, value, embedding, scope.parent == nullptr)) continue;
      if (!is_rows(value)) {
        throw ModelError("tensor " + quote(name) +
                         " has no place in this model, whose tensors are all lists of rows");
      }
      add_tensor(tensors, name, to_matrix(name, value));
    }
  }
  return tensors;
}

}  // namespace microgpt::detail
