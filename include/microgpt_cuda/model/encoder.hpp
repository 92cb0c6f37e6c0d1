#pragma once

#include <string_view>
#include <vector>

namespace microgpt::detail {

/// Turns text into ids. A Tokenizer holds one by this name, so only the code that loads BPE compiles BPE.
class Encoder {
 public:
  virtual ~Encoder() = default;

  /// Safe to call from several threads at once. Throws an ArgumentError for text that it cannot encode.
  virtual std::vector<int> encode(std::string_view text) const = 0;
};

}  // namespace microgpt::detail
