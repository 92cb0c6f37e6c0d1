#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/file.hpp"

namespace microgpt::detail {

/// Writes beside `path` and then renames, so that a failure leaves no part of a file and harms no other.
/// It follows a link, keeps the permissions, and replaces only a regular file that may be written.
inline void replace_file(const std::filesystem::path& path, std::string_view bytes) {
  const auto failure = [&](const std::string& reason) {
    return Error("cannot write " + quote(path.string()) + ": " + reason + "; name another file");
  };
  std::filesystem::path target = path;
  struct stat old{};
  const bool replaces = is_present(path);
  if (replaces) {
    if (stat(path.c_str(), &old) != 0 || access(path.c_str(), W_OK) != 0) throw failure(system_reason());
    if (!S_ISREG(old.st_mode)) throw failure("it is not a regular file");
    std::error_code unresolved;
    target = std::filesystem::canonical(path, unresolved);
    if (unresolved) throw failure(unresolved.message());
  }

  std::filesystem::path partial;
  File file;
  for (int attempt = 0; !file; ++attempt) {
    partial = target.parent_path() / message(".microgpt-partial-", attempt);
    file.reset(std::fopen(partial.c_str(), "wbx"));
    if (!file && errno != EEXIST) throw failure(system_reason());
  }
  const int descriptor = fileno(file.get());
  if (replaces) {
    // Only a privileged process may give a file away, and some file systems have no permissions.
    [[maybe_unused]] const int refused = fchown(descriptor, old.st_uid, old.st_gid);
    fchmod(descriptor, old.st_mode & 0777);
  }
  const bool written = std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
                       std::fflush(file.get()) == 0 && fsync(descriptor) == 0 &&
                       std::rename(partial.c_str(), target.c_str()) == 0;
  if (written) return;
  const std::string reason = system_reason();
  std::remove(partial.c_str());
  throw failure(reason);
}

}  // namespace microgpt::detail
