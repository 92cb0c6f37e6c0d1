// Text as editors save it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/strings.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail {

/// Throws a ModelError for the note that Git leaves in place of a large file.
inline void refuse_lfs_pointer(std::string_view bytes) {
  if (starts_with(bytes, "version https://git-lfs"))
    throw ModelError("this is a Git LFS pointer, not the model; run git lfs pull");
}

inline bool has_utf16_mark(std::string_view bytes) {
  return starts_with(bytes, "\xFF\xFE") || starts_with(bytes, "\xFE\xFF");
}

inline std::string from_utf16(std::string_view bytes) {
  const int high = bytes[0] == '\xFE' ? 0 : 1;  // which byte of a pair comes first
  const auto unit = [&](std::size_t at) -> char32_t {
    if (at + 1 >= bytes.size()) throw Error("the UTF-16 text is truncated");
    return static_cast<unsigned char>(bytes[at + high]) << 8 |
           static_cast<unsigned char>(bytes[at + 1 - high]);
  };
  std::string text;
  for (std::size_t at = 2; at < bytes.size(); at += 2) {
    char32_t point = unit(at);
    if ((point & 0xFC00) == 0xD800 && (unit(at + 2) & 0xFC00) == 0xDC00) {
      point = 0x10000 + ((point & 0x3FF) << 10 | (unit(at += 2) & 0x3FF));
    }
    append_utf8(text, point);
  }
  return text;
}

/// A text file's bytes as UTF-8 with no byte-order mark. UTF-16 is read if it has one.
inline std::string decode_text(std::string bytes) {
  constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";
  std::string text = has_utf16_mark(bytes) ? from_utf16(bytes) : std::move(bytes);
  if (starts_with(text, utf8_mark)) text.erase(0, utf8_mark.size());
  if (text.find('\0') != std::string::npos) {
    throw Error("the text holds NUL bytes, as UTF-16 without a byte-order mark does; save it as UTF-8");
  }
  return text;
}

}  // namespace microgpt::detail
