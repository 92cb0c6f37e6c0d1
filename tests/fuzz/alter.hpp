// Changes that keep a file's syntax, which blind ones seldom do, and so get past its parser.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <random>
#include <string>
#include <string_view>

#include "microgpt_cuda/io/safetensors.hpp"
#include "support/gguf.hpp"

namespace test::fuzz {

/// The JSON value after the first colon, comma or bracket from `from` on. Empty if there is none.
inline std::string_view value_after(std::string_view text, std::size_t from) {
  const std::size_t mark = text.find_first_of(":,[", from);
  text.remove_prefix(mark == std::string_view::npos ? text.size() : mark + 1);
  std::size_t size = 0;
  for (int depth = 0; size < text.size(); ++size) {
    const char byte = text[size];
    if (depth == 0 && (byte == ',' || byte == ':' || byte == ']' || byte == '}')) break;
    if (byte == '[' || byte == '{') ++depth;
    if (byte == ']' || byte == '}') --depth;
  }
  return text.substr(0, size);
}

/// `text` with one of its values replaced, by an awkward one or by another of its own.
inline std::string with_other_value(std::string text, std::mt19937& random) {
  constexpr std::string_view awkward[] = {"0",
                                          "1",
                                          "2",
                                          "3",
                                          "-1",
                                          "0.5",
                                          "65535",
                                          "1048576",
                                          "1048577",
                                          "2147483647",
                                          "2147483648",
                                          "9223372036854775808",
                                          "18446744073709551615",
                                          "1e39",
                                          "1e-45",
                                          "NaN",
                                          "null",
                                          "true",
                                          "false",
                                          "[]",
                                          "{}",
                                          "[[]]",
                                          "[0,1]",
                                          R"("")",
                                          R"(" ")",
                                          R"("a")",
                                          R"("\n")",
                                          R"("\u0000")",
                                          R"("..")",
                                          R"({"a":{}})"};
  const auto any_value = [&] { return value_after(text, random() % (text.size() + 1)); };
  const std::string_view old = any_value();
  const std::string other(random() % 3 == 0 ? any_value() : awkward[random() % std::size(awkward)]);
  return text.replace(old.data() - text.data(), old.size(), other);
}

/// What `change` makes of a GGUF file's header as JSON, or of its bytes where that gives no file.
template <class Change>
std::string with_changed_gguf(const std::string& bytes, Change change) try {
  Gguf file(bytes);
  const auto header =
      nlohmann::json::parse(change(nlohmann::json::array({file.metadata, file.tensors}).dump()));
  file.metadata = header.at(0);
  file.tensors = header.at(1);
  return file.bytes();
} catch (const std::exception&) {
  return change(bytes);
}

/// What `change` makes of the header of a GGUF or safetensors file, with its length put right, or of all of
/// any other.
template <class Change>
std::string with_changed_text(const std::string& bytes, Change change) {
  if (microgpt::detail::gguf::has_magic(bytes)) return with_changed_gguf(bytes, change);
  if (bytes.size() <= 8 || !microgpt::detail::looks_like_safetensors(bytes)) return change(bytes);
  std::uint64_t length = 0;
  bytes.copy(reinterpret_cast<char*>(&length), sizeof length);
  const std::string header = bytes.substr(sizeof length, length);
  const std::string changed = change(header);
  length = changed.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + changed +
         bytes.substr(sizeof length + header.size());
}

}  // namespace test::fuzz
