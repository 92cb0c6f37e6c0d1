// Writing the library's own model file, which docs/microgpt.md specifies.
#pragma once

#ifdef MICROGPT_COMPILED
#include "microgpt_cuda/io/compiled.hpp"
#else

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <type_traits>

#include "microgpt_cuda/io/checkpoint/model_file.hpp"
#include "microgpt_cuda/io/replace_file.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt {
namespace detail {

/// The bytes of a file that holds `matrices` as F32.
inline std::string write_safetensors(const std::map<std::string, std::string>& metadata,
                                     const NamedMatrices& matrices) {
  Json header{{"__metadata__", metadata}};
  std::size_t end = 0;
  for (const auto& [name, matrix] : matrices) {
    const std::size_t begin = end;
    end += sizeof(float) * matrix.values.size();
    header[name] = {
        {"dtype", "F32"}, {"shape", {matrix.rows, matrix.columns}}, {"data_offsets", {begin, end}}};
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = text.size();
  std::string bytes = std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
  bytes.reserve(bytes.size() + end);
  for (const auto& [name, matrix] : matrices)
    bytes.append(reinterpret_cast<const char*>(matrix.values.data()), sizeof(float) * matrix.values.size());
  return bytes;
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

}  // namespace detail

/// Writes `model` as one of our own files, which leaves nothing to guess. It holds microGPT alone: any other
/// model is a ModelError. A failure to write is an Error, and leaves `path` as it was. A file that is there
/// keeps its permissions, and a link is followed.
inline void save(const Model& model, const std::filesystem::path& path) {
  validate(model);
  detail::replace_file(path, detail::write_model_file(model));
}

}  // namespace microgpt

#endif  // MICROGPT_COMPILED
