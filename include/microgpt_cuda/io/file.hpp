// Reading a file whole, up to a limit.
#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"

namespace microgpt::detail {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

/// The system's words for the failure in `errno`.
inline std::string system_reason() { return std::generic_category().message(errno); }

/// True also for a broken link, and in a folder that may not be read, so that opening it gives the reason.
inline bool is_present(const std::filesystem::path& path) {
  std::error_code unknown;
  return std::filesystem::symlink_status(path, unknown).type() != std::filesystem::file_type::not_found;
}

/// The entries of `folder` that have this `extension`, sorted. A folder that cannot be read has none.
inline std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder,
                                                   const char* extension) {
  std::vector<std::filesystem::path> files;
  std::error_code unknown;
  for (std::filesystem::directory_iterator entry(folder, unknown), end; entry != end;
       entry.increment(unknown)) {
    if (entry->path().extension() == extension) files.push_back(entry->path());
  }
  std::sort(files.begin(), files.end());
  return files;
}

/// A member of LoadOptions does not suit the file, which is itself sound. The command calls that a wrong
/// call.
struct OptionError : ModelError {
  using ModelError::ModelError;
};

/// Returns `read()`. An Error from it becomes a ModelError that starts with `name`.
template <class Read>
auto naming(const std::string& name, Read read) try {
  return read();
} catch (const OptionError& error) {
  throw OptionError(name + ": " + error.what());
} catch (const Error& error) {
  throw ModelError(name + ": " + error.what());
}

inline void require_at_most(std::size_t bytes, std::size_t max_bytes, const std::string& name) {
  if (bytes <= max_bytes) return;
  throw Error(
      message(name, " is larger than the limit of ", max_bytes, " bytes; check that it is the right file"));
}

/// A file or a pipe, whose start can be seen before the rest is read. Every failure is an Error.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path)
      : name_(quote(path.string())), owner_(std::fopen(path.c_str(), "rb")), file_(owner_.get()) {
    if (file_ != nullptr) return;
    const char* remedy = errno == EACCES ? "; check its permissions, and its folder's" : "; check the path";
    const std::string reason = system_reason();
    throw Error("cannot open " + name_ + ": " + reason + remedy);
  }

  /// One that stays open, such as standard input.
  InputFile(std::FILE* file, std::string name) : name_(std::move(name)), file_(file) {}

  /// The first 64 KiB, or all of a shorter file.
  std::string_view start() {
    if (bytes_.empty()) bytes_ = next_piece();
    return bytes_;
  }

  /// All the bytes. A file that has more than `max_bytes` is refused unread, and a pipe once it passes them.
  std::string read(std::size_t max_bytes) && {
    if (struct stat status{}; fstat(fileno(file_), &status) == 0 && S_ISREG(status.st_mode)) {
      require_at_most(status.st_size, max_bytes, name_);
      bytes_.reserve(status.st_size);
    }
    for (std::string piece = next_piece(); !piece.empty(); piece = next_piece()) {
      require_at_most(bytes_.size() + piece.size(), max_bytes, name_);
      bytes_ += piece;
    }
    return std::move(bytes_);
  }

 private:
  std::string next_piece() {
    if (std::feof(file_) != 0) return {};
    std::string piece(std::size_t{1} << 16, '\0');
    piece.resize(std::fread(piece.data(), 1, piece.size(), file_));
    if (std::ferror(file_) != 0) throw Error("cannot read " + name_ + ": " + system_reason());
    return piece;
  }

  std::string name_;
  File owner_;
  std::FILE* file_;
  std::string bytes_;
};

}  // namespace microgpt::detail
