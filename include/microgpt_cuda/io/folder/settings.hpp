// The JSON files of a Hugging Face folder.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "microgpt_cuda/io/file.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/io/text.hpp"
#include "microgpt_cuda/model/config.hpp"

namespace microgpt::detail {

inline constexpr std::size_t max_settings_bytes = std::size_t{1} << 26;

/// True for a broken link too, so that it is reported and not passed over.
inline bool is_present(const std::filesystem::path& path) {
  std::error_code unknown;
  return std::filesystem::exists(std::filesystem::symlink_status(path, unknown));
}

/// A JSON object whose errors name the file and the key. As in transformers, null leaves a setting unset.
class Settings {
 public:
  Settings(Json json, std::string name) : json_(std::move(json)), name_(std::move(name)) {
    as_object(json_, name_);
  }

  static Settings read(const std::filesystem::path& path) {
    const std::string name = path.filename().string();
    const std::string bytes = read_file(path, max_settings_bytes);
    refuse_lfs_pointer(bytes, name);
    try {
      // An object is how transformers itself writes a number that is not finite. No setting accepts one.
      return {parse_json(without_python_constants(decode_text(bytes), "{\"__float__\":0}"), "the file"),
              name};
    } catch (const Error& error) {
      throw ModelError(name + ": " + error.what() + "; correct it or download it again");
    }
  }

  const std::string& name() const { return name_; }

  /// How a message names `key`.
  std::string describe(const std::string& key) const { return quote(key) + " in " + name_; }

  /// Whether `key` is there, even as null.
  bool mentions(const std::string& key) const { return json_.contains(key); }

  /// Null where it is unset.
  const Json* find(const std::string& key) const {
    const auto found = json_.find(key);
    return found == json_.end() || found->is_null() ? nullptr : &*found;
  }

  const Json& at(const std::string& key) const { return entry(json_, key, name_); }

  template <class T>
  T get(const std::string& key) const {
    return as<T>(at(key), describe(key));
  }

  template <class T>
  T get(const std::string& key, T unset) const {
    return find(key) != nullptr ? get<T>(key) : std::move(unset);
  }

  /// One of a model's sizes.
  int size(const std::string& key, int unset) const {
    const Json* value = find(key);
    if (value == nullptr) return unset;
    if (value->is_number_unsigned() && *value >= 1 && *value <= Config::max_size) return value->get<int>();
    throw ModelError(message(describe(key), " must be a whole number from 1 to ", Config::max_size));
  }

  /// The object under `key`, if it is set and holds anything.
  std::optional<Settings> section(const std::string& key) const {
    const Json* value = find(key);
    if (value == nullptr || value->empty()) return std::nullopt;
    return Settings(*value, describe(key));
  }

  /// Whether `key` is set, to something other than `neutral` or an empty list.
  bool changes(const std::string& key, const Json& neutral) const {
    const Json* value = find(key);
    return value != nullptr && !value->empty() && *value != neutral;
  }

  /// Throws if `key` asks for `feature`, which this library lacks.
  void refuse(const std::string& key, const Json& neutral, const std::string& feature) const {
    if (!changes(key, neutral)) return;
    throw ModelError(describe(key) + " asks for " + feature +
                     ", which this library lacks; use a model without");
  }

  /// By transformers' names.
  Activation activation(const std::string& key, const std::string& unset) const {
    constexpr std::pair<const char*, Activation> known[] = {{"relu", Activation::relu},
                                                            {"relu2", Activation::relu2},
                                                            {"gelu", Activation::gelu},
                                                            {"gelu_python", Activation::gelu},
                                                            {"gelu_new", Activation::gelu_tanh},
                                                            {"gelu_fast", Activation::gelu_tanh},
                                                            {"gelu_accurate", Activation::gelu_tanh},
                                                            {"gelu_pytorch_tanh", Activation::gelu_tanh},
                                                            {"gelu_python_tanh", Activation::gelu_tanh},
                                                            {"silu", Activation::silu},
                                                            {"swish", Activation::silu}};
    const std::string said = get(key, unset);
    for (const auto& [spelling, activation] : known) {
      if (said == spelling) return activation;
    }
    throw ModelError(describe(key) + " is " + quote(said) +
                     ", which this library lacks; use a model with gelu, gelu_new, relu, relu2 or silu");
  }

 private:
  Json json_;
  std::string name_;
};

}  // namespace microgpt::detail
