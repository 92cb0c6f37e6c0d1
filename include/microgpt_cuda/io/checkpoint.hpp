// A microGPT checkpoint as a Model. Its kind is told by its first bytes, never by its name.
#pragma once

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "microgpt_cuda/io/checkpoint/json_file.hpp"
#include "microgpt_cuda/io/checkpoint/model_file.hpp"
#include "microgpt_cuda/io/checkpoint/raw_floats.hpp"
#include "microgpt_cuda/io/checkpoint/words.hpp"
#include "microgpt_cuda/io/folder/other_weights.hpp"
#include "microgpt_cuda/io/load_options.hpp"
#include "microgpt_cuda/io/text.hpp"

namespace microgpt::detail {

inline constexpr std::size_t max_model_file_bytes = std::size_t{1} << 30;
/// Lower, since parsed JSON takes several times its size.
inline constexpr std::size_t max_json_file_bytes = std::size_t{1} << 28;

/// What kind of Python's files `bytes` are, or null.
inline const char* python_kind(std::string_view bytes) {
  if (starts_with(bytes, "\x93NUMPY")) return "a NumPy file";
  if (starts_with(bytes, "PK\x03\x04")) return "a zip archive, as PyTorch and NumPy write";
  const bool numbered = bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
  const bool early = starts_with(bytes, "(dp") || starts_with(bytes, "}q");  // protocols 0 and 1
  return numbered || early ? "a Python pickle" : nullptr;
}

/// What else `bytes` plainly are, with the remedy, or null where they could be floats.
inline const char* other_kind(std::string_view bytes) {
  for (const char* mark : {"\x1F\x8B\x08", "\3757zXZ", "\x28\xB5\x2F\xFD", "BZh"}) {  // gzip, xz, zstd, bzip2
    if (starts_with(bytes, mark)) return "a compressed file; unpack it first";
  }
  for (const char* mark : {"\x89HDF", "lmgg", "fmgg", "tjgg"}) {
    if (starts_with(bytes, mark))
      return "a file of Keras or ggml; give a Hugging Face folder with model.safetensors";
  }
  const auto is_control = [](unsigned char byte) { return byte < 0x20 && std::isspace(byte) == 0; };
  const bool is_text = bytes.size() >= 8 && std::none_of(bytes.begin(), bytes.end(), is_control);
  return is_text ? "text that does not start with { or [, as JSON must; check the path or the download"
                 : nullptr;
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
  return (starts_with(word, "-") ? "'./" : "'") + replace_all(printable(word), "'", "'\\''") + "'";
}

inline Checkpoint parse_safetensors_checkpoint(std::string_view bytes) {
  const Safetensors file = parse_safetensors(bytes);
  if (file.metadata.count(version_key) != 0) return parse_model_file(file);
  for (const auto& [name, tensor] : file.tensors) {
    if (has_word(name, {"lora"}))
      throw ModelError(message("this is an adapter, not a whole model; ", how_to_merge));
    if (!ends_with(name, "ln_f.weight") && !ends_with(name, "embed_tokens.weight")) continue;
    throw ModelError(
        "tensor " + quote(name) +
        " is no part of microGPT; for a Hugging Face model, give a folder that holds this file as "
        "model.safetensors, and its config.json");
  }
  Checkpoint bare;
  for (const auto& [key, tensor] : file.tensors)
    add_tensor(bare.tensors, tensor_name(key), to_matrix(key, tensor));
  return bare;
}

/// For a kind of file that cannot hold several sets of tensors.
inline Model resolve_only_set(Checkpoint file, const LoadOptions& options) {
  if (options.tensors)
    file.assumptions.emplace_back("that LoadOptions::tensors can be ignored, since it is for JSON");
  return resolve(std::move(file), options);
}

struct CheckpointKind {
  enum Format { raw_floats, safetensors, json };

  Format format;
  std::size_t max_bytes;

  /// `bytes` is a string or a view. Only JSON needs a string, so only a view of JSON is copied.
  template <class Bytes>
  Model read(Bytes bytes, const LoadOptions& options) const {
    switch (format) {
      case safetensors:
        return resolve_only_set(parse_safetensors_checkpoint(bytes), options);
      case raw_floats:
        return resolve_only_set(parse_raw_floats(bytes, options.raw_order.value_or(RawOrder{}), options),
                                options);
      case json:
        break;
    }
    return resolve(parse_json_checkpoint(decode_text(std::string(std::move(bytes))), options), options);
  }
};

/// The kind of the file that begins with `start`. One that is plainly no checkpoint is refused here, unread.
inline CheckpointKind checkpoint_kind(std::string_view start, const std::string& path,
                                      const LoadOptions& options) {
  if (start.empty()) throw ModelError("the file is empty; copy or download it again");
  refuse_lfs_pointer(start);
  if (options.raw_order) return {CheckpointKind::raw_floats, max_model_file_bytes};
  if (looks_like_safetensors(start)) {
    checked_header_length(start);
    return {CheckpointKind::safetensors, max_model_file_bytes};
  }
  if (const char* kind = python_kind(start)) {
    throw ModelError(message("this is ", kind, "; make JSON of it with: python3 ",
                             shell_word(options.converter), " ", shell_word(path), " ",
                             shell_word(path + ".json")));
  }
  if (looks_like_json(start)) return {CheckpointKind::json, max_json_file_bytes};
  if (const char* kind = other_kind(start)) throw ModelError(message("this is ", kind));
  throw ModelError(
      "this is neither safetensors nor JSON, or is truncated; for raw floats, give LoadOptions::raw_order = "
      "RawOrder::head_last or RawOrder::head_third");
}

}  // namespace microgpt::detail
