// A microGPT checkpoint in JSON, in any wrapper. Everyone wrote their own save code, so this finds things by
// what they are: the tensors' names are the same everywhere.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "microgpt_cuda/io/checkpoint.hpp"
#include "microgpt_cuda/io/json_search.hpp"
#include "microgpt_cuda/io/model_file.hpp"

namespace microgpt::detail {

/// A tensor's key without what PyTorch adds to it.
inline std::string tensor_name(const std::string& key) {
  constexpr std::string_view suffix = ".weight";
  const bool suffixed =
      key.size() > suffix.size() && key.compare(key.size() - suffix.size(), suffix.size(), suffix) == 0;
  return suffixed ? key.substr(0, key.size() - suffix.size()) : key;
}

/// Whether `value` is a list of numbers, or of such lists.
inline bool is_tensor(const Json& value) {
  const Json* first = &value;
  while (first->is_array() && !first->empty()) first = &first->front();
  return first != &value && (first->is_number() || first->is_null());
}

inline Matrix to_matrix(const std::string& name, const Json& rows) {
  const std::string what = "tensor " + quote(name);
  if (!rows.front().is_array()) throw ModelError(what + " must be a list of rows");
  const std::size_t columns = rows.front().size();
  if (std::any_of(rows.begin(), rows.end(),
                  [&](const Json& row) { return !row.is_array() || row.size() != columns; })) {
    throw ModelError(what + " has rows of different lengths");
  }
  Matrix matrix(static_cast<int>(rows.size()), static_cast<int>(columns));
  auto value = matrix.values.begin();
  for (const Json& row : rows) {
    for (const Json& number : row) {
      if (!number.is_number() && !number.is_null())
        throw ModelError(what + " holds something that is not a number");
      *value++ = number.is_null() ? NAN : number.get<float>();
    }
  }
  return matrix;
}

/// The one object that holds `wte`, or the one that `path` names.
inline const Json& find_tensors(const std::vector<Place>& places, const std::optional<std::string>& path) {
  std::vector<Place> found;
  std::string paths;
  for (const Place& place : places) {
    const auto holds = [&](const char* key) {
      return place.object->contains(key) && is_tensor(place.object->at(key));
    };
    if (!holds("wte") && !holds("wte.weight")) continue;
    paths += (paths.empty() ? "" : ", ") + quote(place.path);
    if (!path || place.path == *path) found.push_back(place);
  }
  if (found.size() == 1) return *found[0].object;
  if (paths.empty()) throw ModelError("the JSON holds no tensor 'wte', so it is not a microGPT checkpoint");
  throw ModelError("the JSON holds tensors at " + paths + "; choose one with --tensors");
}

/// Whether `value`, which stands beside the known tensors under `key`, is weights of some other kind.
/// A vector counts if a model of `width` could use it, which a list of notes seldom happens to suit.
inline bool is_foreign_weight(const std::string& key, const Json& value, std::size_t width) {
  if (!is_tensor(value)) return false;
  return value.front().is_array() || value.size() == width || value.size() == 4 * width ||
         has_word(key, {"layer", "gain", "gamma", "bias", "norm", "ln", "gate", "scale"});
}

inline NamedMatrices read_tensors(const Json& holder) {
  NamedMatrices tensors;
  const Json& embedding = holder.at(holder.contains("wte") ? "wte" : "wte.weight");
  for (const Place& place : objects_in(holder)) {
    // A wrapper at the top may hold settings, or another copy of the tensors, beside them.
    if (!place.path.empty() &&
        (place.object->contains("wte") || has_word(place.path, {"config", "hyperparams", "metadata"})))
      continue;
    for (const auto& item : place.object->items()) {
      const std::string name = (place.path.empty() ? "" : place.path + "/") + tensor_name(item.key());
      const bool known = name == "wte" || name == "wpe" || name == "lm_head";
      if (known && !is_tensor(item.value()))
        throw ModelError("tensor " + quote(name) + " must be a list of rows of numbers");
      if (!known &&
          (is_training_state(item.key()) || !is_foreign_weight(name, item.value(), embedding.front().size())))
        continue;
      if (!known && !item.value().front().is_array()) throw unknown_tensor(name);
      tensors[name] = to_matrix(name, item.value());
    }
  }
  return tensors;
}

/// A string, a list of strings, or a map between strings and their ids. Nothing if `value` is none of those.
inline std::optional<std::vector<std::string>> read_tokens(const Json& value) {
  if (value.is_string()) return split_characters(value.get<std::string>());
  if (!value.is_structured() || value.empty()) return std::nullopt;
  std::vector<std::optional<std::string>> by_id(value.size());
  for (const auto& item : value.items()) {
    const bool is_text = item.value().is_string();
    const Json id = is_text ? Json::parse(item.key(), nullptr, false) : item.value();
    if (!id.is_number_unsigned() || id >= by_id.size() || (value.is_array() && !is_text)) return std::nullopt;
    by_id[id.get<std::size_t>()] = is_text ? item.value().get<std::string>() : item.key();
  }
  std::vector<std::string> tokens;
  for (const auto& token : by_id) {
    if (!token) return std::nullopt;
    tokens.push_back(*token);
  }
  return tokens;
}

inline Checkpoint parse_json_checkpoint(std::string_view text, const LoadOptions& options) {
  const Json root = parse_json(without_python_constants(text), "the file");
  const std::vector<Place> places = objects_in(root);
  Checkpoint file;
  file.tensors = read_tensors(find_tensors(places, options.tensors));

  const auto has_tokens = [](const Json& value) { return read_tokens(value).has_value(); };
  if (const Json* tokens =
          find_value(places, {"uchars", "chars", "tokens", "vocab", "_vocab", "vocabulary", "itos", "stoi"},
                     has_tokens)) {
    file.tokens = read_tokens(*tokens);
  }
  const auto number = [&](std::initializer_list<std::string_view> keys) -> std::optional<int> {
    const Json* value = find_value(places, keys, [](const Json& x) { return x.is_number(); });
    if (value == nullptr) return std::nullopt;
    const double exact = value->get<double>();  // NumPy and JavaScript may have made it a float
    return as<int>(
        exact >= 0 && exact < 1e9 && exact == std::floor(exact) ? Json(static_cast<unsigned>(exact)) : *value,
        quote(*keys.begin()));
  };
  file.layers = number({"n_layer", "n_layers", "num_layers", "nlayer"});
  file.width = number({"n_embd", "n_embed", "d_model", "nembd"});
  file.context = number({"block_size", "blocksize"});
  file.vocabulary = number({"vocab_size", "vocabsize"});
  file.heads = number({"n_head", "n_heads", "num_heads", "nhead", "heads"});
  file.start_token = number({"bos", "bos_id", "bos_token_id"});
  file.end_token = number({"eos", "eos_id", "eos_token_id"});
  if (const Json* value = find_value(places, {"activation"}, [](const Json& x) { return x.is_string(); });
      value != nullptr && !options.activation) {
    file.activation = as<Activation>(lower_case(value->get<std::string>()), "the file's activation");
  }
  return file;
}

}  // namespace microgpt::detail
