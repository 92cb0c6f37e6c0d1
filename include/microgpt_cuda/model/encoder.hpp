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

/// The parts of a text from which no special token takes a byte.
struct PlainParts {
  std::vector<ByteRange> ranges;  ///< in order and apart
  std::vector<int> markers;       ///< added tokens that count as special here, though they are not marked so
};

/// Turns text into ids. A Tokenizer holds one by this name, so only the code that loads BPE compiles BPE.
class Encoder {
 public:
  virtual ~Encoder() = default;

  /// Safe to call from several threads at once. Throws an ArgumentError for text that it cannot encode.
  virtual std::vector<int> encode(std::string_view text, const PlainParts& plain) const = 0;
};

}  // namespace microgpt::detail
