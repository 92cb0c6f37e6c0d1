// Text as editors save it.
#pragma once

#include <iconv.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace microgpt::detail {

/// Throws a ModelError for the note that Git leaves in place of a large file.
inline void refuse_lfs_pointer(std::string_view bytes) {
  if (starts_with(bytes, "version https://git-lfs"))
    throw ModelError("this is a Git LFS pointer, not the model; run git lfs pull");
}

inline constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

inline bool has_utf16_mark(std::string_view bytes) {
  return starts_with(bytes, "\xFF\xFE") || starts_with(bytes, "\xFE\xFF");
}

/// `bytes` start with a byte-order mark, which is dropped.
inline std::string from_utf16(std::string bytes) {
  std::string text(bytes.size() / 2 * 3, '\0');  // no unit of two bytes takes more than three
  const iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1)
    throw Error("this system cannot read UTF-16; save it as UTF-8");
  char* in = bytes.data();
  char* out = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  if (unread > 0)
    throw Error(message("the UTF-16 text is damaged or truncated at byte ", bytes.size() - unread + 1));
  text.resize(text.size() - room);
  return text;
}

/// A text file's bytes as UTF-8 with no byte-order mark. UTF-16 is read if it has one.
inline std::string decode_text(std::string bytes) {
  std::string text = has_utf16_mark(bytes) ? from_utf16(std::move(bytes)) : std::move(bytes);
  if (starts_with(text, utf8_mark)) text.erase(0, utf8_mark.size());
  if (text.find('\0') != std::string::npos) {
    throw Error("the text holds NUL bytes, as UTF-16 without a byte-order mark does; save it as UTF-8");
  }
  return text;
}

}  // namespace microgpt::detail
