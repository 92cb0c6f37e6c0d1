#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <system_error>

#include "microgpt_cuda/core/errors.hpp"

namespace microgpt::detail {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

/// The system's words for the failure in `errno`.
inline std::string system_reason() { return std::generic_category().message(errno); }

inline Error too_large(const std::string& name, std::size_t max_bytes) {
  return Error{message(name, " is larger than the limit of ", max_bytes, " bytes")};
}

/// All that is left in `file`, which may be a pipe. Throws an Error once that passes `max_bytes`.
inline std::string read_all(std::FILE* file, const std::string& name, std::size_t max_bytes) {
  std::string content;
  std::string piece(std::size_t{1} << 16, '\0');
  while (std::feof(file) == 0) {
    const std::size_t count = std::fread(piece.data(), 1, piece.size(), file);
    if (std::ferror(file) != 0) throw Error("cannot read " + name + ": " + system_reason());
    if (count > max_bytes - content.size()) throw too_large(name, max_bytes);
    content.append(piece, 0, count);
  }
  return content;
}

/// The bytes of the file at `path`. Throws an Error, before reading it, if it has more than `max_bytes`.
inline std::string read_file(const std::filesystem::path& path, std::size_t max_bytes) {
  const std::string name = quote(path.string());
  const File file(std::fopen(path.string().c_str(), "rb"));
  if (!file) throw Error("cannot open " + name + ": " + system_reason() + "; check the path");
  std::error_code size_unknown;
  if (std::filesystem::file_size(path, size_unknown) > max_bytes && !size_unknown) {
    throw too_large(name, max_bytes);
  }
  return read_all(file.get(), name, max_bytes);
}

/// Writes beside `path` and then renames, so that a failure leaves no part of a file and harms no other.
inline void replace_file(const std::filesystem::path& path, std::string_view bytes) {
  const std::string partial = message(path.string(), ".partial-", std::random_device{}());
  File file(std::fopen(partial.c_str(), "wbx"));
  const bool written = file && std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
                       std::fclose(file.release()) == 0 &&
                       std::rename(partial.c_str(), path.string().c_str()) == 0;
  if (written) return;
  const std::string reason = system_reason();
  std::remove(partial.c_str());
  throw Error("cannot write " + quote(path.string()) + ": " + reason);
}

}  // namespace microgpt::detail
