// Looking for things in JSON whose layout is unknown.
#pragma once

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/io/json.hpp"

namespace microgpt::detail {

inline std::string lower_case(std::string text) {
  for (char& character : text)
    character = static_cast<char>(std::tolower(static_cast<unsigned char>(character)));
  return text;
}

/// Whether one of the runs of letters in `key`, in any case, is among `words`.
inline bool has_word(const std::string& key, std::initializer_list<std::string_view> words) {
  std::string word;
  for (const char character : lower_case(key) + " ") {
    if (character >= 'a' && character <= 'z') {
      word += character;
    } else if (std::find(words.begin(), words.end(), word) != words.end()) {
      return true;
    } else {
      word.clear();
    }
  }
  return false;
}

/// Whether `key` suggests optimizer state or notes on a run, which can look just like weights.
inline bool is_training_state(const std::string& key) {
  const std::string name = lower_case(key);
  return name.find("optim") != std::string::npos || name.find("adam") != std::string::npos ||
         has_word(name, {"m",     "v",     "opt",    "momentum", "moments", "velocity", "avg",     "grad",
                         "grads", "loss",  "losses", "history",  "log",     "logs",     "metrics", "step",
                         "steps", "times", "lr",     "rng",      "random",  "samples"});
}

struct Place {
  std::vector<std::string> keys;  ///< from the top, with indices for lists
  const Json* object;

  std::string path() const {
    std::string path;
    for (const std::string& key : keys) path += (path.empty() ? "" : "/") + key;
    return path;
  }

  bool in_training_state() const { return std::any_of(keys.begin(), keys.end(), is_training_state); }

  /// How many keys from the top this has in common with `other`.
  std::ptrdiff_t kinship(const Place& other) const {
    return std::mismatch(keys.begin(), keys.end(), other.keys.begin(), other.keys.end()).first - keys.begin();
  }
};

/// A checkpoint has few objects that matter, however long its logs are.
inline constexpr std::size_t most_places = 100'000;

/// The objects in `root`, the shallowest first.
inline std::vector<Place> objects_in(const Json& root) {
  std::vector<Place> places{{{}, &root}};
  for (std::size_t next = 0; next < places.size(); ++next) {
    const Place place = places[next];
    std::size_t children = 0;
    for (const auto& item : place.object->items()) {
      const Json& value = item.value();
      const bool holds_objects = value.is_array() && std::any_of(value.begin(), value.end(),
                                                                 [](const Json& x) { return x.is_object(); });
      if (!value.is_object() && !holds_objects) continue;
      if (places.size() == most_places || (place.object->is_array() && ++children > most_places / 100)) break;
      places.push_back({place.keys, &value});
      places.back().keys.push_back(item.key().substr(0, 64));
    }
  }
  places.erase(std::remove_if(places.begin(), places.end(),
                              [](const Place& place) { return !place.object->is_object(); }),
               places.end());
  return places;
}

/// The first value that has one of `keys`, in any case and after any dot, and that `accept` takes.
template <class Accept>
const Json* find_value(const std::vector<Place>& places, std::initializer_list<std::string_view> keys,
                       Accept accept) {
  for (const Place& place : places) {
    for (const std::string_view wanted : keys) {
      for (const auto& item : place.object->items()) {
        if (lower_case(item.key().substr(item.key().rfind('.') + 1)) == wanted && accept(item.value()))
          return &item.value();
      }
    }
  }
  return nullptr;
}

}  // namespace microgpt::detail
