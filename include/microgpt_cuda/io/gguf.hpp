// A GGUF file as a Model. docs/gguf.md has the rules.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/folder/chat_template.hpp"
#include "microgpt_cuda/io/gguf/config.hpp"
#include "microgpt_cuda/io/gguf/container.hpp"
#include "microgpt_cuda/io/gguf/generation.hpp"
#include "microgpt_cuda/io/gguf/tokenizer.hpp"
#include "microgpt_cuda/io/gguf/weights.hpp"
#include "microgpt_cuda/io/mapped_file.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt::detail::gguf {

inline void require_whole_model(const Settings& metadata) {
  if (const int files = metadata.get("split.count", 1); files > 1) {
    throw ModelError(message("this is one of ", files, " files of a model; join them with: ",
                             "llama-gguf-split --merge FIRST_FILE NEW_FILE"));
  }
  if (const auto kind = metadata.get<std::string>("general.type", "model"); kind != "model")
    throw ModelError(metadata.describe("general.type") + " is " + quote(kind) +
                     "; give the model's own file");
}

inline Config read_config(const Settings& metadata, const Architecture& architecture,
                          const Tensors& tensors) {
  const ModelKeys keys(metadata, architecture.name);
  Config config = read_shape(keys);
  if (static_cast<std::size_t>(config.layers) > tensors.size()) {  // before there is a row for each
    throw ModelError(
        message("its metadata has ", config.layers, " layers, but it has only ", tensors.size(), " tensors"));
  }
  read_tensor_options(tensors, config);
  read_special_tokens(metadata, config);
  validate(config);  // so that the sizes can be multiplied
  architecture.complete(keys, config);
  simplify_layers(config);
  validate(config);
  return config;
}

inline void read_chat_templates(const Settings& metadata, Model& model) {
  model.chat_template = metadata.get<std::string>("tokenizer.chat_template", "");
  if (const Json* names = metadata.find("tokenizer.chat_templates")) {
    for (const Json& each : *names) {
      const auto name = as<std::string>(each, metadata.describe("tokenizer.chat_templates"));
      model.named_chat_templates[name] = metadata.get<std::string>("tokenizer.chat_template." + name);
    }
  }
  const Json* tokens = metadata.find("tokenizer.ggml.tokens");
  for (const auto& [name, kind] : {std::pair{"unk_token", "unknown"}, std::pair{"pad_token", "padding"}}) {
    const Json* id = metadata.find(message("tokenizer.ggml.", kind, "_token_id"));
    if (id != nullptr && id->is_number_unsigned() && tokens != nullptr && tokens->is_array() &&
        id->get<std::size_t>() < tokens->size())
      model.special_tokens[name] = as<std::string>(tokens->at(id->get<std::size_t>()), name);
  }
}

/// The weights stay in `bytes`, which `storage` owns.
inline Model read_model(std::string_view bytes, Storage storage) {
  Container file = parse(bytes);
  const Settings metadata(std::move(file.metadata), "the metadata");
  require_whole_model(metadata);
  const Architecture& architecture = find_architecture(metadata);
  Tensors tensors(std::move(file.tensors), file.data, std::move(storage));

  Model model;
  Config& config = model.config = read_config(metadata, architecture, tensors);
  model.weights = take_weights(tensors, config);
  take_rope_divisors(tensors, config);
  tensors.require_all_taken();
  config.type = tensors.matrix_type();
  if (architecture.pairs_neighbours) move_pairs_apart(config, model.weights);

  const Settings generation = generation_settings(metadata);
  model.defaults = read_defaults(generation);
  model.assumptions = ignored_settings(generation);
  noting_unread_template(model, [&] { read_chat_templates(metadata, model); });
  model.tokenizer = tokenizer_files::or_unreadable(
      [&] { return read_tokenizer(metadata, config, architecture.usual_split); });
  for (const std::string& assumption : model.tokenizer.assumptions()) model.assumptions.push_back(assumption);
  return model;
}

inline Model read_mapped(const std::filesystem::path& path) {
  MappedFile file = map_file(path);
  return read_model(file.bytes, {std::move(file.owner), release_mapped});
}

inline Model read_bytes(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return read_model(*owner, {owner});
}

}  // namespace microgpt::detail::gguf
