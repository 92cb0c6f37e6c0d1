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

/// Whether `key` names optimizer state or notes on a run, which can look just like weights.
inline bool is_training_state(const std::string& key) {
  const std::string name = lower_case(key);
  return name == "m" || name == "v" ||
         has_word(name, {"optimizer", "optim", "opt",    "adam", "momentum", "moments", "velocity", "exp",
                         "grad",      "grads", "buffer", "loss", "losses",   "history", "log",      "logs",
                         "metrics",   "steps", "lr",     "rng",  "random",   "samples"});
}

struct Place {
  std::string path;  ///< keys and indices joined by slashes; empty at the top
  const Json* object;
};

/// Every object in `root` outside training state, the shallowest first.
inline std::vector<Place> objects_in(const Json& root) {
  std::vector<Place> places{{"", &root}};
  for (std::size_t next = 0; next < places.size(); ++next) {
    const Place place = places[next];
    if (!place.object->is_structured()) continue;
    for (const auto& item : place.object->items()) {
      const Json& value = item.value();
      const bool holds_objects = value.is_array() && std::any_of(value.begin(), value.end(),
                                                                 [](const Json& x) { return x.is_object(); });
      if ((value.is_object() || holds_objects) && !is_training_state(item.key())) {
        places.push_back({place.path + (next == 0 ? "" : "/") + item.key().substr(0, 64), &value});
      }
    }
  }
  places.erase(std::remove_if(places.begin(), places.end(),
                              [](const Place& place) { return !place.object->is_object(); }),
               places.end());
  return places;
}

/// The shallowest value that has one of `keys`, in any case and after any dot, and that `accept` takes.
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
