// The text files of a Hugging Face folder. Each failure is a ModelError that names the file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <utility>

#include "microgpt_cuda/io/file.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/io/text.hpp"

namespace microgpt::detail {

inline constexpr std::size_t max_folder_text_bytes = std::size_t{1} << 27;

inline std::string read_folder_text(const std::filesystem::path& path) {
  return naming(path.filename().string(), [&] {
    std::string bytes = InputFile(path).read(max_folder_text_bytes);
    refuse_lfs_pointer(bytes);
    return decode_text(std::move(bytes));
  });
}

/// The JSON object at `path`.
inline Json read_folder_json(const std::filesystem::path& path) {
  // An object is how transformers itself writes a number that is not finite. No setting accepts one.
  const std::string text = without_python_constants(read_folder_text(path), "{\"__float__\":0}");
  try {
    Json json = parse_json(text, "the file");
    as_object(json, "the file");
    return json;
  } catch (const ModelError& error) {
    throw ModelError(path.filename().string() + ": " + error.what() + "; correct it or download it again");
  }
}

}  // namespace microgpt::detail
