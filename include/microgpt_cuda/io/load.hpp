// Reading and writing models. A file's kind is told by its content, never by its name.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "microgpt_cuda/io/file.hpp"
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

inline Checkpoint parse_checkpoint(std::string_view bytes, const LoadOptions& options,
                                   const std::string& path) {
  if (bytes.empty()) throw ModelError("the file is empty");
  if (starts_with(bytes, "version https://git-lfs")) {
    throw ModelError("this is a Git LFS pointer, not the model; run git lfs pull");
  }
  if (options.raw_order) return parse_raw_floats(bytes, options);
  if (looks_like_safetensors(bytes)) {
    const Safetensors file = parse_safetensors(bytes);
    if (file.metadata.count(version_key) != 0) return checkpoint_of(parse_model_file(file));
    Checkpoint bare;
    for (auto& [key, matrix] : matrices_of(file)) bare.tensors[tensor_name(key)] = std::move(matrix);
    return bare;
  }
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

inline Model load_named(std::string_view bytes, const LoadOptions& options, const std::string& path) {
  try {
    return resolve(parse_checkpoint(bytes, options, path), options);
  } catch (const Error& error) {
    throw ModelError("cannot load " + quote(path) + ": " + error.what());
  }
}

}  // namespace detail

/// The model in the file at `path`: one of ours, or a microGPT checkpoint as docs/models.md describes.
/// `Model::assumptions` lists what had to be guessed. Throws a ModelError that names the file and the fault.
inline Model load(const std::filesystem::path& path, const LoadOptions& options = {}) {
  std::string bytes;
  try {
    bytes = detail::read_file(path, max_model_file_bytes);
  } catch (const Error& error) {
    throw ModelError(error.what());
  }
  return detail::load_named(bytes, options, path.string());
}

/// The same for a file's bytes.
inline Model load_from_memory(std::string_view bytes, const LoadOptions& options = {}) {
  return detail::load_named(bytes, options, "model");
}

/// Writes `model` as one of our own files, which leaves nothing to guess. A failure leaves `path` as it was.
inline void save(const Model& model, const std::filesystem::path& path) {
  validate(model);
  detail::replace_file(path, detail::write_model_file(model));
}

}  // namespace microgpt
