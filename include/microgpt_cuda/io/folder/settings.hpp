// The settings in the JSON files of a Hugging Face folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "microgpt_cuda/io/folder/files.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/model/config.hpp"

namespace microgpt::detail {

/// A JSON object whose errors name the file and the key. As in transformers, null leaves a setting unset.
class Settings {
 public:
  Settings(Json json, std::string name) : json_(std::move(json)), name_(std::move(name)) {
    as_object(json_, name_);
  }

  static Settings read(const std::filesystem::path& path) {
    return {read_folder_json(path), path.filename().string()};
  }

  /// With the entries of `defaults`, a JSON object, where it has none, not even null.
  Settings or_else(const char* defaults) const {
    Json all = Json::parse(defaults);
    all.update(json_);
    return {std::move(all), name_};
  }

  const std::string& name() const { return name_; }

  /// How a message names `key`.
  std::string describe(const std::string& key) const { return quote(key) + " in " + name_; }

  /// Whether `key` is there, even as null.
  bool mentions(const std::string& key) const { return json_.contains(key); }

  /// Null where it is unset.
  const Json* find(const std::string& key) const {
    const Json& value = field(json_, key);
    return value.is_null() ? nullptr : &value;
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
    const double size = value->is_number_unsigned() ? value->get<double>() : 0;
    if (size >= 1 && size <= Config::max_size) return static_cast<int>(size);
    throw ModelError(message(describe(key), " must be a whole number from 1 to ", Config::max_size));
  }

  /// A number above 0.
  double positive(const std::string& key, double unset) const {
    const double value = get(key, unset);
    if (value <= 0) refuse_value(describe(key), "above 0");
    return value;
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
