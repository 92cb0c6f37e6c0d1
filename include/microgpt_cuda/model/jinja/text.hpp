// Python's strings, which here also know who wrote each byte: the template, or a message.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/encoder.hpp"
#include "microgpt_cuda/model/jinja/limits.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail::jinja {

/// Only the template's own bytes can spell a special token.
enum class Author : char { own, message };

/// Always UTF-8. There is no way to add a byte without its author, so no operation can lose track of one.
class Text {
 public:
  Text() = default;
  Text(std::string_view bytes, Author author) { append(bytes, author); }

  std::string_view bytes() const { return bytes_; }
  std::size_t size() const { return bytes_.size(); }
  Author author(std::size_t at) const { return static_cast<Author>(authors_[at]); }

  Text& append(std::string_view bytes, Author author) {
    require_size(size() + bytes.size());
    bytes_ += bytes;
    authors_.append(bytes.size(), static_cast<char>(author));
    return *this;
  }

  /// Appends the bytes of `other` from `start` up to `end`.
  Text& append(const Text& other, std::size_t start = 0, std::size_t end = std::string::npos) {
    const std::size_t count = std::min(end, other.size()) - start;
    require_size(size() + count);
    bytes_.append(other.bytes_, start, count);
    authors_.append(other.authors_, start, count);
    return *this;
  }

  Text part(std::size_t start, std::size_t end = std::string::npos) const {
    Text result;
    result.append(*this, start, end);
    return result;
  }

  /// Where `wanted` next starts, or npos. Unlike std::string's search, memmem takes linear time.
  std::size_t find(std::string_view wanted, std::size_t from = 0) const {
    const void* found = memmem(bytes_.data() + from, size() - from, wanted.data(), wanted.size());
    return found == nullptr ? std::string::npos : static_cast<const char*>(found) - bytes_.data();
  }

  /// Where each character starts, and then the end.
  std::vector<std::size_t> character_starts() const {
    std::vector<std::size_t> starts;
    for (std::size_t at = 0; at < size(); at += character_at(bytes_, at).size) starts.push_back(at);
    starts.push_back(size());
    return starts;
  }

  /// A copy in which `respell(point, out)` writes each character anew, or returns false to leave it.
  template <class Respell>
  Text respelled(Respell respell) const {
    Text result;
    std::string spelling;
    for (std::size_t at = 0; at < size();) {
      const Utf8Character character = character_at(bytes_, at);
      spelling.clear();
      const bool changed = respell(character.point, spelling);
      result.append(changed ? spelling : bytes().substr(at, character.size), author(at));
      at += character.size;
    }
    return result;
  }

  std::vector<ByteRange> message_ranges() const {
    std::vector<ByteRange> ranges;
    for (std::size_t at = 0; at < size(); ++at) {
      if (author(at) == Author::own) continue;
      if (ranges.empty() || ranges.back().end != at) ranges.push_back({at, at});
      ++ranges.back().end;
    }
    return ranges;
  }

 private:
  std::string bytes_;
  std::string authors_;
};

/// Python's str.isspace.
inline bool is_space(char32_t point) {
  if (point < 0x80) return (point >= 0x09 && point <= 0x0D) || (point >= 0x1C && point <= 0x20);
  return (point >= 0x2000 && point <= 0x200A) ||
         std::u32string_view(U"\x85\xA0\u1680\u2028\u2029\u202F\u205F\u3000").find(point) !=
             std::string::npos;
}

}  // namespace microgpt::detail::jinja
