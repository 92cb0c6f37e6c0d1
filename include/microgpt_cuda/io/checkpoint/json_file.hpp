// A microGPT checkpoint in JSON, in any wrapper. Everyone wrote their own save code, so this finds things by
// what they are.
#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/checkpoint/json_tensors.hpp"
#include "microgpt_cuda/io/checkpoint/model_file.hpp"
#include "microgpt_cuda/io/checkpoint/resolve.hpp"

namespace microgpt::detail {

/// A string, a list of strings, or a map between strings and their ids. Nothing if `value` is none of those.
inline std::optional<std::vector<std::string>> read_tokens(const Json& value) {
  if (value.is_string()) return split_characters(value.get<std::string>());
  if (!value.is_structured() || value.empty()) return std::nullopt;
  std::vector<std::string> tokens(value.size());
  std::vector<bool> taken(value.size());
  for (const auto& item : value.items()) {
    const bool is_text = item.value().is_string();
    if (!is_text && (value.is_array() || !item.value().is_number_unsigned())) return std::nullopt;
    const std::size_t id =
        is_text ? id_in(item.key()).value_or(tokens.size()) : item.value().get<std::size_t>();
    if (id >= tokens.size() || taken[id]) return std::nullopt;
    taken[id] = true;
    tokens[id] = is_text ? item.value().get<std::string>() : item.key();
  }
  return tokens;
}

/// The vocabulary of a model with `rows` tokens: under a usual key, or else any set of that many characters.
inline std::optional<std::vector<std::string>> find_tokens(const Places& places, std::size_t rows) {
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
  for (const Place* place : places) {
    for (const auto& [key, value] : place->entries()) {
      if (fits(value)) return read_tokens(value);
    }
  }
  // One of the wrong size is still returned, so that the error can tell of it.
  const Json* value = by_key([](const Json& x) { return read_tokens(x).has_value(); });
  return value != nullptr ? read_tokens(*value) : std::nullopt;
}

/// The places that may describe the tensors of `holder`, the nearest first, and none that is another's.
inline Places places_around(const Place& holder, const Places& holders, const std::deque<Place>& all) {
  std::map<const Place*, std::size_t> steps_up;  // from the holder, to itself and to each place above it
  for (const Place* place = &holder; place != nullptr; place = place->parent)
    steps_up.emplace(place, steps_up.size());
  // Where the way to a place leaves the way to the holder: the place itself if it never does.
  const auto branch_of = [&](const Place* place) {
    while (steps_up.count(place) == 0 && steps_up.count(place->parent) == 0) place = place->parent;
    return place;
  };
  std::set<const Place*> of_others;
  for (const Place* other : holders) {
    if (!other->in_training_state && steps_up.count(other) == 0) of_others.insert(branch_of(other));
  }
  std::vector<Places> by_distance(steps_up.size());
  for (const Place& place : all) {
    const Place* branch = branch_of(&place);
    if (of_others.count(branch) != 0) continue;
    by_distance[steps_up.at(steps_up.count(branch) != 0 ? branch : branch->parent)].push_back(&place);
  }
  Places places;
  for (const Places& group : by_distance) places.insert(places.end(), group.begin(), group.end());
  return places;
}

/// The first whole number under one of `keys`. NumPy and JavaScript may have made it a float.
inline std::optional<int> find_number(const Places& places, std::initializer_list<std::string_view> keys) {
  const Json* value =
      find_value(places, keys, [](const Json& x) { return x.is_number() && x.get<double>() >= 0; });
  if (value == nullptr) return std::nullopt;
  const double exact = value->get<double>();
  return exact < 1e9 && exact == std::floor(exact) ? static_cast<int>(exact)
                                                   : as<int>(*value, quote(*keys.begin()));
}

inline std::optional<Activation> find_activation(const Places& places) {
  const Json* value = find_value(places, {"activation"}, [](const Json& x) { return x.is_string(); });
  if (value == nullptr) return std::nullopt;
  const std::string said = lower_case(value->get<std::string>());
  const bool squared =
      has_word(said, {"relu"}) && (has_word(said, {"squared", "square", "sq"}) || said.back() == '2');
  return squared ? Activation::relu2 : as<Activation>(said, "the file's activation");
}

inline Checkpoint parse_json_checkpoint(std::string text, const LoadOptions& options) {
  const Json root = parse_json(without_python_constants(std::move(text), "null"), "the file");
  const std::deque<Place> all = places_in(root);
  Places holders;
  for (const Place& place : all) {
    if (find_embedding(place) != nullptr) holders.push_back(&place);
  }
  const Place& holder = choose_holder(holders, options.tensors);
  const Places places = places_around(holder, holders, all);

  Checkpoint file;
  file.tensors = read_tensors(holder);
  file.tokens = find_tokens(places, file.tensors.at("wte").rows);
  const auto is_rival = [&](const Place* other) { return other != &holder && !other->in_training_state; };
  if (!options.tensors && std::any_of(holders.begin(), holders.end(), is_rival)) {
    file.assumptions.push_back("the tensors at " + quote(holder.path) + " (LoadOptions::tensors)");
  }
  if (file.tensors.count("lm_head") == 0 && find_value(places, {"lm_head"}, is_tensor) != nullptr) {
    throw ModelError("tensor 'lm_head' stands apart from the others; put it beside 'wte'");
  }
  file.layers = find_number(places, {"n_layer", "n_layers", "num_layers", "nlayer"});
  file.width = find_number(places, {"n_embd", "n_embed", "d_model", "nembd"});
  file.context = find_number(places, {"block_size", "blocksize"});
  file.vocabulary = find_number(places, {"vocab_size", "vocabsize"});
  file.heads = find_number(places, {"n_head", "n_heads", "num_heads", "nhead", "numheads", "heads"});
  file.start_token = find_number(places, {"bos", "bos_id", "bos_token_id"});
  file.end_token = find_number(places, {"eos", "eos_id", "eos_token_id"});
  if (!options.activation) file.activation = find_activation(places);
  return file;
}

}  // namespace microgpt::detail
