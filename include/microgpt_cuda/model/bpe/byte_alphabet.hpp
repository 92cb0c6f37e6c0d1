// A byte-level vocabulary writes each byte as a printable character: as itself where Latin-1 has one, and
// otherwise as the next code point from U+0100 on.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail {

struct ByteAlphabet {
  std::array<char32_t, 256> character_of_byte{};
  std::array<int, 512> byte_of_character{};  ///< or -1

  constexpr ByteAlphabet() {
    for (int& byte : byte_of_character) byte = -1;
    char32_t next = 0x100;
    for (int byte = 0; byte < 256; ++byte) {
      const bool printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      character_of_byte[byte] = printable ? static_cast<char32_t>(byte) : next++;
      byte_of_character[character_of_byte[byte]] = byte;
    }
  }

  /// The characters for `bytes`.
  std::string spell(std::string_view bytes) const {
    std::string spelled;
    for (const char byte : bytes) append_utf8(spelled, character_of_byte[static_cast<unsigned char>(byte)]);
    return spelled;
  }

  /// The bytes that `token` stands for. One with a character from outside the alphabet stands for itself.
  std::string read(const std::string& token) const {
    std::string bytes;
    for (const char32_t point : decode_utf8(token)) {
      if (point >= byte_of_character.size() || byte_of_character[point] < 0) return token;
      bytes += static_cast<char>(byte_of_character[point]);
    }
    return bytes;
  }
};

inline constexpr ByteAlphabet byte_alphabet;

}  // namespace microgpt::detail
