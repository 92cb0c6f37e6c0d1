// Reading and writing models. A checkpoint's kind is told by its content, never by its name.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "microgpt_cuda/io/file.hpp"
#include "microgpt_cuda/io/folder.hpp"
#include "microgpt_cuda/io/json_checkpoint.hpp"
#include "microgpt_cuda/io/load_options.hpp"
#include "microgpt_cuda/io/model_file.hpp"
#include "microgpt_cuda/io/raw_floats.hpp"
#include "microgpt_cuda/io/text.hpp"

namespace microgpt {

inline constexpr std::size_t max_model_file_bytes = std::size_t{1} << 30;
/// Lower, since parsed JSON takes several times its size.
inline constexpr std::size_t max_json_file_bytes = std::size_t{1} << 28;

namespace detail {

/// What kind of Python's files `bytes` are, or null.
inline const char* python_kind(std::string_view bytes) {
  if (starts_with(bytes, "\x93NUMPY")) return "a NumPy file";
  if (starts_with(bytes, "PK\x03\x04")) return "a zip archive, as PyTorch and NumPy write";
  const bool numbered = bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
  const bool early = starts_with(bytes, "(dp") || starts_with(bytes, "}q");  // protocols 0 and 1
  return numbered || early ? "a Python pickle" : nullptr;
}

/// Whether `bytes` could be JSON in UTF-8 or UTF-16. Floats that begin with a brace soon show a control byte.
inline bool looks_like_json(std::string_view bytes) {
  std::string start(bytes.substr(0, 256));
  start.erase(std::remove(start.begin(), start.end(), '\0'), start.end());
  const std::size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF\xFE\xFF");
  const bool binary =
      std::any_of(start.begin(), start.end(), [](char byte) { return byte > 0 && byte < '\t'; });
  return first != std::string::npos && (start[first] == '{' || start[first] == '[') &&
         (!binary || has_utf16_mark(bytes));
}

/// `word` as a POSIX shell must see it, for a command that the user will paste.
inline std::string shell_word(const std::string& word) {
  std::string quoted = starts_with(word, "-") ? "'./" : "'";
  for (const char character : printable(word))
    quoted += character == '\'' ? "'\\''" : std::string(1, character);
  return quoted + "'";
}

inline Checkpoint parse_safetensors_checkpoint(const Safetensors& file) {
  if (file.metadata.count(version_key) != 0) return parse_model_file(file);
  Checkpoint bare;
  for (const char* name : {"ln_f.weight", "transformer.ln_f.weight", "model.embed_tokens.weight"}) {
    if (file.tensors.count(name) == 0) continue;
    throw ModelError(
        "tensor " + quote(name) +
        " is no part of microGPT; for a Hugging Face model, give a folder that holds this file as "
        "model.safetensors, and its config.json");
  }
  for (auto& [key, matrix] : matrices_of(file)) bare.tensors[tensor_name(key)] = std::move(matrix);
  return bare;
}

inline Checkpoint parse_checkpoint(std::string_view bytes, const LoadOptions& options,
                                   const std::string& path) {
  if (bytes.empty()) throw ModelError("the file is empty");
  refuse_lfs_pointer(bytes, "this");
  if (options.raw_order) return parse_raw_floats(bytes, options);
  if (looks_like_safetensors(bytes)) return parse_safetensors_checkpoint(parse_safetensors(bytes));
  if (const char* kind = python_kind(bytes)) {
    throw ModelError(message("this is ", kind, "; make JSON of it with: python3 ",
                             shell_word(options.converter), " ", shell_word(path), " ",
                             shell_word(path + ".json")));
  }
  if (!looks_like_json(bytes)) {
    throw ModelError(
        "this is neither safetensors nor JSON, or is truncated; for raw floats, give --raw-order head-last "
        "or --raw-order head-third");
  }
  if (bytes.size() > max_json_file_bytes) throw too_large("the JSON", max_json_file_bytes);
  return parse_json_checkpoint(decode_text(bytes), options);
}

/// A learned position embedding must be one part that is not transposed, as every loader leaves it.
inline void shorten_context(Model& model, int context) {
  if (context < 1 || context > model.config.context) {
    throw ArgumentError(
        message("--context is ", context, ", but must be from 1 to the model's ", model.config.context));
  }
  model.full_context = std::exchange(model.config.context, context);
  if (model.config.rotary) return;
  Tensor::Part positions = model.weights.position_embedding.parts().front();
  positions.rows = context;
  model.weights.position_embedding = Tensor(std::move(positions), model.config.width);
}

inline void choose_type(Config& config, const LoadOptions& options) {
  if (options.int4_layers && options.type == ElementType::f32)
    throw ArgumentError("4-bit layers need the type f16 or bf16, not f32; choose one, or leave the type out");
  if (options.int4_layers && config.type == ElementType::f32) config.type = ElementType::f16;
  config.type = options.type.value_or(config.type);
  config.int4_layers = options.int4_layers;
}

/// The model that `read()` gives, with the options that any model takes. Its errors get the `path`.
template <class Read>
Model load_named(const std::string& path, const LoadOptions& options, Read read) {
  Model model;
  try {
    model = read();
  } catch (const Error& error) {
    throw ModelError("cannot load " + quote(path) + ": " + error.what());
  }
  choose_type(model.config, options);
  if (options.context) shorten_context(model, *options.context);
  return model;
}

inline Model load_bytes(std::string_view bytes, const LoadOptions& options, const std::string& path) {
  return load_named(path, options, [&] { return resolve(parse_checkpoint(bytes, options, path), options); });
}

}  // namespace detail

/// The model at `path`: one of our files or a microGPT checkpoint (docs/models.md), or a Hugging Face folder
/// (docs/hugging-face.md), whose files stay mapped and must not change while the model lives.
/// `Model::assumptions` lists what had to be guessed. Throws a ModelError that names the file and the fault,
/// or an ArgumentError for an option that does not suit the model.
inline Model load(const std::filesystem::path& path, const LoadOptions& options = {}) {
  if (const auto folder = detail::folder_at(path)) {
    detail::refuse_checkpoint_options(options);
    return detail::load_named(folder->string(), options, [&] { return detail::load_folder(*folder); });
  }
  std::string bytes;
  try {
    bytes = detail::read_file(path, max_model_file_bytes);
  } catch (const Error& error) {
    throw ModelError(error.what() + detail::download_remedy(path));
  }
  return detail::load_bytes(bytes, options, path.string());
}

/// The same for a file's bytes.
inline Model load_from_memory(std::string_view bytes, const LoadOptions& options = {}) {
  return detail::load_bytes(bytes, options, "model");
}

/// Writes `model` as one of our own files, which leaves nothing to guess. It holds microGPT alone: any other
/// model is a ModelError. A failure leaves `path` as it was.
inline void save(const Model& model, const std::filesystem::path& path) {
  validate(model);
  detail::replace_file(path, detail::write_model_file(model));
}

}  // namespace microgpt
