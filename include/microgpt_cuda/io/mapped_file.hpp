#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/file.hpp"

namespace microgpt::detail {

/// A file's bytes, which the system reads as they are touched. The file must not change meanwhile.
struct MappedFile {
  std::shared_ptr<const void> owner;  ///< unmaps them
  std::string_view bytes;
};

/// Throws an Error that gives the reason and leaves naming the file to the caller.
inline MappedFile map_file(const std::filesystem::path& path) {
  std::error_code failure;
  const std::size_t size = std::filesystem::file_size(path, failure);  // fails for all but a regular file
  if (failure) throw Error(failure.message());
  if (size == 0) return {};
  const File file(std::fopen(path.string().c_str(), "rb"));
  void* start = file ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0) : MAP_FAILED;
  if (start == MAP_FAILED) throw Error(system_reason());
  return {{start, [size](void* mapping) { munmap(mapping, size); }}, {static_cast<const char*>(start), size}};
}

/// Lets the system take back the whole pages among some bytes of a MappedFile. They can still be read.
inline void release_mapped(const void* bytes, std::size_t count) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t before = (page - reinterpret_cast<std::uintptr_t>(bytes) % page) % page;
  if (count < before + page) return;
  char* first = const_cast<char*>(static_cast<const char*>(bytes)) + before;
  madvise(first, (count - before) / page * page, MADV_DONTNEED);
}

}  // namespace microgpt::detail
