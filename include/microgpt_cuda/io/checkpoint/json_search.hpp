// Looking for things in JSON whose layout is unknown.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/io/checkpoint/words.hpp"
#include "microgpt_cuda/io/json.hpp"

namespace microgpt::detail {

/// Whether `key` suggests optimizer state or notes on a run, which can look just like weights.
inline bool is_training_state(const std::string& key) {
  const std::string name = lower_case(key);
  return name.find("optim") != std::string::npos || name.find("adam") != std::string::npos ||
         has_word(name, {"m",     "v",     "opt",    "momentum", "moments", "velocity", "avg",     "grad",
                         "grads", "loss",  "losses", "history",  "log",     "logs",     "metrics", "step",
                         "steps", "times", "lr",     "rng",      "random",  "samples"});
}

/// An object or a list, and the way to it.
struct Place {
  const Json* value;
  const Place* parent = nullptr;
  std::string path = {};           ///< the keys and indices from the top, with slashes between them
  bool in_training_state = false;  ///< by any of those keys

  /// None for a list.
  const Json::object_t& entries() const {
    static const Json::object_t none;
    return value->is_object() ? as_object(*value, {}) : none;
  }
};

using Places = std::vector<const Place*>;

/// `root` and the objects in it, with the lists that lead to them, the shallowest first. They point at one
/// another, so the result can be moved but not copied.
inline std::deque<Place> places_in(const Json& root) {
  // A checkpoint has few objects that matter, however long its logs are.
  constexpr std::size_t most_places = 100'000;
  constexpr std::size_t most_of_a_list = 1000;
  constexpr std::size_t longest_path = 256;
  const auto leads_to_object = [](const Json& value) {
    if (!value.is_array()) return value.is_object();
    const Json::array_t& items = as_list(value, {});
    return std::any_of(items.begin(), items.end(), [](const Json& item) { return item.is_object(); });
  };
  std::deque<Place> places{{&root}};
  for (std::size_t next = 0; next < places.size(); ++next) {
    const Place& parent = places[next];
    const auto add = [&](const std::string& key, const Json& value) {
      if (places.size() == most_places || parent.path.size() + key.size() > longest_path) return;
      places.push_back({&value, &parent, parent.parent == nullptr ? key : parent.path + "/" + key,
                        parent.in_training_state || is_training_state(key)});
    };
    for (const auto& [key, value] : parent.entries()) {
      if (leads_to_object(value)) add(key, value);
    }
    if (!parent.value->is_array()) continue;
    const Json::array_t& items = as_list(*parent.value, {});
    const std::size_t full = places.size() + most_of_a_list;
    for (std::size_t index = 0; index < items.size() && places.size() < full; ++index) {
      if (leads_to_object(items[index])) add(std::to_string(index), items[index]);
    }
  }
  return places;
}

/// The first value that has one of `keys`, in any case and after any dot, and that `accept` takes.
template <class Accept>
const Json* find_value(const Places& places, std::initializer_list<std::string_view> keys, Accept accept) {
  for (const Place* place : places) {
    for (const std::string_view wanted : keys) {
      for (const auto& [key, value] : place->entries()) {
        if (lower_case(key.substr(key.rfind('.') + 1)) == wanted && accept(value)) return &value;
      }
    }
  }
  return nullptr;
}

}  // namespace microgpt::detail
