// The library's own model file, which docs/model-file.md specifies.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/checkpoint.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/io/safetensors.hpp"
#include "microgpt_cuda/io/tensor_names.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt::detail {

inline constexpr const char* version_key = "microgpt_cuda";
inline constexpr std::string_view format_version = "1";

/// Calls `visit(key, member)` for each entry of the file's config.
template <class AnyConfig, class Visit>
void for_each_setting(AnyConfig& config, Visit visit) {
  visit("layers", config.layers);
  visit("width", config.width);
  visit("heads", config.heads);
  visit("mlp_width", config.mlp_width);
  visit("context", config.context);
  visit("vocabulary", config.vocabulary);
  visit("start_token", config.start_token);
  visit("end_token", config.end_token);
  visit("activation", config.activation);
  visit("embedding_norm", config.embedding_norm);
  visit("tied_head", config.tied_head);
  visit("norm_epsilon", config.norm_epsilon);
}

template <>
inline Activation as<Activation>(const Json& value, const std::string& what) {
  const auto text = as<std::string>(value, what);
  for (const Activation activation : {Activation::relu, Activation::relu2}) {
    if (text == name(activation)) return activation;
  }
  throw ModelError(what + " is " + quote(text) + ", but must be relu or relu2");
}

inline Config parse_config(Json json) {
  Config config;
  for_each_setting(config, [&](const std::string& key, auto& member) {
    member = as<std::decay_t<decltype(member)>>(entry(json, key, "the config"), "the config's " + quote(key));
    json.erase(key);
  });
  if (!json.empty()) {
    throw ModelError("the config's " + quote(json.begin().key()) +
                     " is not a setting that this release knows");
  }
  validate(config);
  return config;
}

inline NamedMatrices matrices_of(const Safetensors& file) {
  NamedMatrices matrices;
  for (const auto& [name, tensor] : file.tensors) matrices[name] = to_matrix(name, tensor);
  return matrices;
}

inline Tokenizer parse_tokens(const Json& json) {
  std::vector<std::string> tokens;
  for (const Json& token : as_list(json, "the tokens"))
    tokens.push_back(as<std::string>(token, "each token"));
  return Tokenizer(std::move(tokens));
}

inline Checkpoint parse_model_file(const Safetensors& file) {
  const auto metadata = [&](const char* key) -> std::string_view {
    const auto found = file.metadata.find(key);
    if (found != file.metadata.end()) return found->second;
    throw ModelError("the metadata has no " + quote(key) +
                     "; docs/model-file.md says what a model file holds");
  };
  if (metadata(version_key) != format_version) {
    throw ModelError(message("the format version is ", quote(metadata(version_key)),
                             ", and this release reads version ", format_version, "; upgrade microgpt_cuda"));
  }
  const Config config = parse_config(parse_json(metadata("config"), "the config"));
  const Tokenizer tokenizer = parse_tokens(parse_json(metadata("tokens"), "the token list"));
  validate(config, tokenizer);
  Checkpoint checkpoint;
  checkpoint.tensors = matrices_of(file);
  checkpoint.tokens = tokenizer.tokens();
  checkpoint.config = config;
  checkpoint.heads = config.heads;
  checkpoint.start_token = config.start_token;
  checkpoint.end_token = config.end_token;
  checkpoint.activation = config.activation;
  checkpoint.embedding_norm = config.embedding_norm;
  return checkpoint;
}

/// What `model` has that the format cannot hold, in words, or null.
inline const char* beyond_model_file(const Model& model) {
  if (const char* option = beyond_microgpt(model.config)) return option;
  if (!model.tokenizer.is_characters()) return "no list of characters";
  return model.config.start_token < 0 ? "no start token" : nullptr;
}

inline std::string write_model_file(const Model& model) {
  if (const char* option = beyond_model_file(model)) {
    throw ModelError(message("a model file holds only microGPT in f32, and this model has ", option,
                             "; run it from where it is"));
  }
  Json config;
  for_each_setting(model.config, [&](const char* key, auto value) {
    if constexpr (std::is_same_v<decltype(value), Activation>) {
      config[key] = name(value);
    } else {
      config[key] = value;
    }
  });
  return write_safetensors({{version_key, std::string(format_version)},
                            {"config", config.dump()},
                            {"tokens", Json(model.tokenizer.tokens()).dump()}},
                           name_weights(model.config, model.weights));
}

}  // namespace microgpt::detail
