#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "microgpt_cuda/io/file.hpp"
#include "microgpt_cuda/io/model_file.hpp"

namespace microgpt {

inline constexpr std::size_t max_model_file_bytes = std::size_t{1} << 30;

/// The model in `bytes`, which are a model file's. Throws a ModelError that names the fault.
inline Model load_from_memory(std::string_view bytes) { return detail::parse_model_file(bytes); }

/// The model in the file at `path`. Throws a ModelError that names the file and the fault.
inline Model load(const std::filesystem::path& path) {
  std::string bytes;
  try {
    bytes = detail::read_file(path, max_model_file_bytes);
  } catch (const Error& error) {
    throw ModelError(error.what());
  }
  try {
    return load_from_memory(bytes);
  } catch (const Error& error) {
    throw ModelError("cannot load " + detail::quote(path.string()) + ": " + error.what());
  }
}

}  // namespace microgpt
