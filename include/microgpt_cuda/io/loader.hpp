// The definitions of what load.hpp declares.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "microgpt_cuda/io/checkpoint.hpp"
#include "microgpt_cuda/io/file.hpp"
#include "microgpt_cuda/io/folder.hpp"
#include "microgpt_cuda/io/gguf.hpp"
#include "microgpt_cuda/io/hub_cache.hpp"
#include "microgpt_cuda/io/load_options.hpp"
#include "microgpt_cuda/io/tokenizer_files.hpp"

namespace microgpt {
namespace detail {

/// A learned position embedding must be one part that is not transposed, as every loader leaves it.
inline void shorten_context(Model& model, int context) {
  if (context < 1 || context > model.config.context) {
    throw ArgumentError(message("LoadOptions::context is ", context, ", but must be from 1 to the model's ",
                                model.config.context));
  }
  model.full_context = std::exchange(model.config.context, context);
  simplify_layers(model.config);
  if (model.config.rotary) return;
  Tensor::Part positions = model.weights.position_embedding.parts().front();
  positions.rows = context;
  model.weights.position_embedding = Tensor(std::move(positions), model.config.width);
}

inline void choose_type(Config& config, const LoadOptions& options) {
  if (options.int4_layers && options.format.value_or(Format::w4) != Format::w4) {
    throw ArgumentError(
        message("LoadOptions::int4_layers asks for the format w4, and LoadOptions::format for ",
                name(*options.format), "; give one of them"));
  }
  const std::optional<Format> format = options.int4_layers ? Format::w4 : options.format;
  if (format.value_or(Format::dense) != Format::dense) {
    if (options.type == ElementType::f32) {
      throw ArgumentError(
          message(coding(*format).bits,
                  "-bit layers need the type f16 or bf16, not f32; choose one, or leave the type out"));
    }
    if (config.type == ElementType::f32) config.type = ElementType::f16;
  }
  config.type = options.type.value_or(config.type);
  config.int4_layers = format == Format::w4;
  config.format = options.type && !format ? Format::dense : options.format;
}

/// The model that `read()` gives, with the options that any model takes. Its errors get the `path`.
template <class Read>
Model load_named(const std::string& path, const LoadOptions& options, Read read) {
  Model model = naming("cannot load " + quote(path), read);
  choose_type(model.config, options);
  if (options.context) shorten_context(model, *options.context);
  return model;
}

/// For a `kind` of model, such as "a folder", that takes none of them.
inline void refuse_checkpoint_options(const LoadOptions& options, const char* kind) {
  const LoadOptions unset;
  const std::pair<const char*, bool> given[] = {{"heads", options.heads.has_value()},
                                                {"activation", options.activation.has_value()},
                                                {"embedding_norm", options.embedding_norm.has_value()},
                                                {"vocabulary", options.vocabulary.has_value()},
                                                {"start_token", options.start_token.has_value()},
                                                {"end_token", options.end_token.has_value()},
                                                {"tensors", options.tensors.has_value()},
                                                {"raw_order", options.raw_order.has_value()},
                                                {"raw_layers", options.raw_layers != unset.raw_layers},
                                                {"raw_width", options.raw_width != unset.raw_width},
                                                {"raw_context", options.raw_context != unset.raw_context}};
  for (const auto& [option, is_given] : given) {
    if (is_given) {
      throw ArgumentError(message("LoadOptions::", option, " is for microGPT checkpoints, and ", kind,
                                  " describes itself; leave it out"));
    }
  }
}

/// A folder, which is that of a hub's cache where `given` is a name.
inline Model load_folder(const std::filesystem::path& given, const std::filesystem::path& folder,
                         const LoadOptions& options) {
  refuse_checkpoint_options(options, "a folder");
  try {
    return load_named(folder.string(), options, [&] { return read_folder(folder, options); });
  } catch (const ModelError& error) {
    if (!HubName::of(given) || has_whole_model(folder)) throw;
    throw ModelError(error.what() + model_remedy(given));
  }
}

inline InputFile open_model(const std::filesystem::path& path) try {
  InputFile file(path);
  file.start();  // which tells its kind
  return file;
} catch (const Error& error) {
  throw ModelError(error.what() + model_remedy(path));
}

/// For a model that is one file, which begins with `start`.
inline void refuse_adapter(const LoadOptions& options, std::string_view start) {
  if (!options.lora) return;
  throw ArgumentError(message("LoadOptions::lora merges an adapter into a Hugging Face folder, not into ",
                              gguf::has_magic(start) ? "a GGUF file" : "a microGPT file",
                              "; give the folder of the model that it was trained on"));
}

}  // namespace detail

inline Model load(const std::filesystem::path& path, const LoadOptions& options) {
  const std::filesystem::path found = detail::locate(path);
  if (const auto folder = detail::folder_at(found)) return detail::load_folder(path, *folder, options);
  detail::InputFile file = detail::open_model(found);
  detail::refuse_adapter(options, file.start());
  if (detail::gguf::has_magic(file.start())) {
    detail::refuse_checkpoint_options(options, "a GGUF file");
    return detail::load_named(found.string(), options, [&] {
      if (std::error_code unknown; std::filesystem::is_regular_file(found, unknown))
        return detail::gguf::read_mapped(found);
      return detail::gguf::read_bytes(std::move(file).read(detail::max_model_file_bytes));  // a pipe
    });
  }
  return detail::load_named(found.string(), options, [&] {
    const detail::CheckpointKind kind = detail::checkpoint_kind(file.start(), found.string(), options);
    return kind.read(std::move(file).read(kind.max_bytes), options);
  });
}

inline Model load_from_memory(std::string_view bytes, const LoadOptions& options) {
  detail::refuse_adapter(options, bytes);
  if (detail::gguf::has_magic(bytes)) {
    detail::refuse_checkpoint_options(options, "a GGUF file");
    return detail::load_named("model", options, [&] { return detail::gguf::read_bytes(std::string(bytes)); });
  }
  return detail::load_named("model", options, [&] {
    const detail::CheckpointKind kind = detail::checkpoint_kind(bytes, "model", options);
    detail::require_at_most(bytes.size(), kind.max_bytes, "it");
    return kind.read(bytes, options);
  });
}

inline Tokenizer load_tokenizer(const std::filesystem::path& folder) {
  return detail::tokenizer_files::read_tokenizer(detail::locate(folder));
}

}  // namespace microgpt
