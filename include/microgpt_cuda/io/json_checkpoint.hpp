// A microGPT checkpoint in JSON, in any wrapper. Everyone wrote their own save code, so this finds things by
// what they are.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "microgpt_cuda/io/checkpoint.hpp"
#include "microgpt_cuda/io/json_tensors.hpp"
#include "microgpt_cuda/io/model_file.hpp"

namespace microgpt::detail {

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

/// The vocabulary of a model with `rows` tokens: under a usual key, or else any set of that many characters.
inline std::optional<std::vector<std::string>> find_tokens(const std::vector<Place>& places,
                                                           std::size_t rows) {
  const auto by_key = [&](auto accept) {
    return find_value(places, {"uchars", "chars", "tokens", "vocab", "_vocab", "vocabulary", "itos", "stoi"},
                      accept);
  };
  const auto fits = [&](const Json& value) {
    const bool too_long =
        value.is_string() ? value.get_ref<const std::string&>().size() > 4 * rows : value.size() > rows;
    const auto tokens = too_long ? std::nullopt : read_tokens(value);
    if (!tokens || tokens->size() > rows) return false;
    std::set<std::string> characters;
    for (const std::string& token : *tokens) {
      if (decode_utf8(token).size() == 1) characters.insert(token);
    }
    return tokens->size() + 2 >= rows &&
           characters.size() + (value.is_string() ? 0 : most_special_tokens) >= tokens->size() &&
           !characters.empty();
  };
  if (const Json* value = by_key(fits)) return read_tokens(*value);
  for (const Place& place : places) {
    for (const Json& value : *place.object) {
      if (fits(value)) return read_tokens(value);
    }
  }
  // One of the wrong size is still returned, so that the error can tell of it.
  const Json* value = by_key([](const Json& x) { return read_tokens(x).has_value(); });
  return value != nullptr ? read_tokens(*value) : std::nullopt;
}

/// The places that may describe the tensors of `holder`, the nearest first, and none that is another's.
inline std::vector<Place> places_around(const Place& holder, const std::vector<Place>& holders,
                                        std::vector<Place> places) {
  const auto anothers = [&](const Place& place) {
    return std::any_of(holders.begin(), holders.end(), [&](const Place& other) {
      return !other.in_training_state() && place.kinship(other) > place.kinship(holder);
    });
  };
  places.erase(std::remove_if(places.begin(), places.end(), anothers), places.end());
  std::stable_sort(places.begin(), places.end(),
                   [&](const Place& a, const Place& b) { return a.kinship(holder) > b.kinship(holder); });
  return places;
}

inline Checkpoint parse_json_checkpoint(std::string_view text, const LoadOptions& options) {
  const Json root = parse_json(without_python_constants(text), "the file");
  const std::vector<Place> all = objects_in(root);
  std::vector<Place> holders;
  std::copy_if(all.begin(), all.end(), std::back_inserter(holders),
               [](const Place& place) { return find_matrix(*place.object, "wte") != nullptr; });
  const Place holder = choose_holder(holders, options.tensors);
  const std::vector<Place> places = places_around(holder, holders, all);

  Checkpoint file;
  file.tensors = read_tensors(holder);
  file.tokens = find_tokens(places, file.tensors.at("wte").rows);
  const auto is_rival = [&](const Place& other) {
    return other.object != holder.object && !other.in_training_state();
  };
  if (!options.tensors && std::any_of(holders.begin(), holders.end(), is_rival)) {
    file.assumptions.push_back("the tensors at " + quote(holder.path()) + " (--tensors)");
  }
  if (file.tensors.count("lm_head") == 0 && find_value(places, {"lm_head"}, is_tensor) != nullptr) {
    throw ModelError("tensor 'lm_head' stands apart from the others; put it beside 'wte'");
  }
  const auto number = [&](std::initializer_list<std::string_view> keys) -> std::optional<int> {
    const Json* value = find_value(places, keys, [](const Json& x) { return x.is_number() && x >= 0; });
    if (value == nullptr) return std::nullopt;
    const double exact = value->get<double>();  // NumPy and JavaScript may have made it a float
    return as<int>(exact < 1e9 && exact == std::floor(exact) ? Json(static_cast<unsigned>(exact)) : *value,
                   quote(*keys.begin()));
  };
  file.layers = number({"n_layer", "n_layers", "num_layers", "nlayer"});
  file.width = number({"n_embd", "n_embed", "d_model", "nembd"});
  file.context = number({"block_size", "blocksize"});
  file.vocabulary = number({"vocab_size", "vocabsize"});
  file.heads = number({"n_head", "n_heads", "num_heads", "nhead", "numheads", "heads"});
  file.start_token = number({"bos", "bos_id", "bos_token_id"});
  file.end_token = number({"eos", "eos_id", "eos_token_id"});
  if (const Json* value = find_value(places, {"activation"}, [](const Json& x) { return x.is_string(); });
      value != nullptr && !options.activation) {
    const std::string said = lower_case(value->get<std::string>());
    const bool squared =
        has_word(said, {"relu"}) && (has_word(said, {"squared", "square", "sq"}) || said.back() == '2');
    file.activation = squared ? Activation::relu2 : as<Activation>(said, "the file's activation");
  }
  return file;
}

}  // namespace microgpt::detail
