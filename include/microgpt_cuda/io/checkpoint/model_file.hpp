// Reading the library's own model file, which docs/microgpt.md specifies.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/checkpoint/resolve.hpp"
#include "microgpt_cuda/io/checkpoint/tensor_names.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/io/safetensors.hpp"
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
inline Activation as<Activation>(const Json& value, std::string_view what) {
  const auto text = as<std::string>(value, what);
  for (const Activation activation : {Activation::relu, Activation::relu2}) {
    if (text == name(activation)) return activation;
  }
  throw ModelError(message(what, " is ", quote(text), ", but must be relu or relu2"));
}

inline Config parse_config(const Json& json) {
  Config config;
  std::vector<std::string> known;
  for_each_setting(config, [&](const char* key, auto& member) {
    member = as<std::decay_t<decltype(member)>>(entry(json, key, "the config"), "the config's " + quote(key));
    known.emplace_back(key);
  });
  for (const auto& [key, value] : as_object(json, "the config")) {
    if (std::count(known.begin(), known.end(), key) == 0)
      throw ModelError("the config's " + quote(key) + " is not a setting that this release knows");
  }
  validate(config);
  return config;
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
    throw ModelError("the metadata has no " + quote(key) + "; docs/microgpt.md says what a model file holds");
  };
  if (metadata(version_key) != format_version) {
    throw ModelError(message("the format version is ", quote(metadata(version_key)),
                             ", and this release reads version ", format_version, "; upgrade microgpt_cuda"));
  }
  const Config config = parse_config(parse_json(metadata("config"), "the config"));
  const Tokenizer tokenizer = parse_tokens(parse_json(metadata("tokens"), "the token list"));
  validate_tokenizer(config, tokenizer);
  Checkpoint checkpoint;
  for (const auto& [name, tensor] : file.tensors)
    add_tensor(checkpoint.tensors, name, to_matrix(name, tensor));
  checkpoint.tokens = tokenizer.tokens();
  checkpoint.config = config;
  checkpoint.heads = config.heads;
  checkpoint.start_token = config.start_token;
  checkpoint.end_token = config.end_token;
  checkpoint.activation = config.activation;
  checkpoint.embedding_norm = config.embedding_norm;
  return checkpoint;
}

}  // namespace microgpt::detail
