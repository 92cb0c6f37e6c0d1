#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace microgpt::detail {

/// The bytes of a text from `start` up to `end`.
struct ByteRange {
  std::size_t start;
  std::size_t end;
};

/// Turns text into ids. A Tokenizer holds one by this name, so only the code that loads BPE compiles BPE.
class Encoder {
 public:
  virtual ~Encoder() = default;

  /// Safe to call from several threads at once. Throws an ArgumentError for text that it cannot encode.
  /// No special token takes a byte from the `plain` ranges, which are in order and apart.
  virtual std::vector<int> encode(std::string_view text, const std::vector<ByteRange>& plain) const = 0;
};

}  // namespace microgpt::detail
