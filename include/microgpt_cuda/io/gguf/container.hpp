// The layout of a GGUF file: a header, metadata, a table of tensors, and their data. It knows no model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/model/strings.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail::gguf {

inline constexpr std::size_t max_header_bytes = std::size_t{1} << 27;  ///< all that comes before the data
inline constexpr std::size_t max_keys = std::size_t{1} << 16;
inline constexpr std::size_t max_list_entries = std::size_t{1} << 23;  ///< in all lists together
inline constexpr int max_list_depth = 8;
inline constexpr std::size_t max_tensors = std::size_t{1} << 16;
inline constexpr std::size_t max_dimensions = 4;

inline constexpr const char* download_again = "; download the file again";

inline bool has_magic(std::string_view bytes) { return starts_with(bytes, "GGUF"); }

/// A row of the table of tensors, as the file gives it.
struct TensorEntry {
  std::vector<std::uint64_t> sizes;  ///< the length of a row comes first
  std::uint32_t type = 0;
  std::uint64_t offset = 0;  ///< into `Container::data`
};

struct Container {
  Json metadata = Json::object();
  std::map<std::string, TensorEntry> tensors;
  std::string_view data;
};

/// Reads the header's little-endian values one after another, and never past the file's end.
class HeaderReader {
 public:
  explicit HeaderReader(std::string_view bytes) : bytes_(bytes) {}

  std::size_t position() const { return position_; }

  template <class T>
  T number() {
    T value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  /// A key, or a tensor's name.
  std::string name() {
    const Json name = text();
    if (name.is_string()) return name.get<std::string>();
    throw ModelError(message("the name that ends at byte ", position_, " is not UTF-8", download_again));
  }

  /// A count of `things`, stored as a `T`.
  template <class T>
  std::size_t count(std::size_t limit, const char* things) {
    const T count = number<T>();
    if (count > limit) throw ModelError(message("it has ", count, " ", things, ", and the limit is ", limit));
    return count;
  }

  /// A value of the metadata, after its type.
  Json typed_value() { return value(number<ValueType>(), 0); }

 private:
  enum class ValueType : std::uint32_t { u8, i8, u16, i16, u32, i32, f32, flag, text, list, u64, i64, f64 };

  std::string_view take(std::uint64_t size) {
    if (size > bytes_.size() - position_)
      throw ModelError(message("it ends inside its header, so it is truncated or damaged", download_again));
    if (position_ + size > max_header_bytes)
      throw ModelError(message("its header is larger than the limit of ", max_header_bytes, " bytes"));
    return bytes_.substr(std::exchange(position_, position_ + size), size);
  }

  /// One that is not UTF-8 becomes an empty binary value, which is an error only to what reads it.
  Json text() {
    const std::string_view text = take(number<std::uint64_t>());
    return utf8_length(text) == text.size() ? Json(text) : Json::binary({});
  }

  /// As in parsed JSON, only a negative number is signed. Writers differ in the type that they give a key.
  template <class T>
  Json integer() {
    const T value = number<T>();
    if constexpr (std::is_signed_v<T>) {
      if (value < 0) return std::int64_t{value};
    }
    return static_cast<std::uint64_t>(value);
  }

  Json list(int depth) {
    if (depth > max_list_depth)
      throw ModelError(message("its lists are nested more than ", max_list_depth, " levels deep"));
    const auto type = number<ValueType>();
    const auto size = number<std::uint64_t>();
    if (size > max_list_entries - list_entries_)
      throw ModelError(message("its lists hold more than the limit of ", max_list_entries, " entries"));
    list_entries_ += size;
    Json::array_t entries;
    while (entries.size() < size) entries.push_back(value(type, depth));
    return entries;
  }

  Json value(ValueType type, int depth) {
    switch (type) {
      case ValueType::u8:
        return integer<std::uint8_t>();
      case ValueType::i8:
        return integer<std::int8_t>();
      case ValueType::u16:
        return integer<std::uint16_t>();
      case ValueType::i16:
        return integer<std::int16_t>();
      case ValueType::u32:
        return integer<std::uint32_t>();
      case ValueType::i32:
        return integer<std::int32_t>();
      case ValueType::u64:
        return integer<std::uint64_t>();
      case ValueType::i64:
        return integer<std::int64_t>();
      case ValueType::f32:
        return number<float>();
      case ValueType::f64:
        return number<double>();
      case ValueType::flag:
        return number<std::uint8_t>() != 0;
      case ValueType::text:
        return text();
      case ValueType::list:
        return list(depth + 1);
    }
    throw ModelError(message("its metadata has a value of the unknown type ",
                             static_cast<std::uint32_t>(type), download_again));
  }

  std::string_view bytes_;
  std::size_t position_ = 0;
  std::size_t list_entries_ = 0;
};

/// Versions 2 and 3 have one layout.
inline void require_known_version(std::uint32_t version) {
  if (version == 2 || version == 3) return;
  if (version == 2U << 24 || version == 3U << 24)
    throw ModelError("this GGUF file is big-endian; use the model's little-endian file");
  throw ModelError(message("this is version ", version, " of GGUF; use a file of version 2 or 3"));
}

inline TensorEntry read_tensor_entry(HeaderReader& header) {
  TensorEntry entry;
  entry.sizes.resize(header.count<std::uint32_t>(max_dimensions, "dimensions in a tensor"));
  for (std::uint64_t& size : entry.sizes) size = header.number<std::uint64_t>();
  entry.type = header.number<std::uint32_t>();
  entry.offset = header.number<std::uint64_t>();
  return entry;
}

/// The data starts at the next multiple of this after the header.
inline std::size_t data_alignment(const Json& metadata) {
  const Json& said = field(metadata, "general.alignment");
  const std::size_t alignment = said.is_null() ? 32 : as<std::uint32_t>(said, "'general.alignment'");
  if (alignment == 0) refuse_value("'general.alignment'", "1 or more");
  return alignment;
}

/// The result's data is a view of `bytes`.
inline Container parse(std::string_view bytes) {
  if (!has_magic(bytes)) throw ModelError("this is not a GGUF file");
  HeaderReader header(bytes);
  header.number<std::uint32_t>();  // the magic
  require_known_version(header.number<std::uint32_t>());
  const std::size_t tensors = header.count<std::uint64_t>(max_tensors, "tensors");
  const std::size_t keys = header.count<std::uint64_t>(max_keys, "keys");

  Container file;
  while (file.metadata.size() < keys) {
    const std::string key = header.name();
    if (!file.metadata.emplace(key, header.typed_value()).second)
      throw ModelError("its metadata has " + quote(key) + " twice" + download_again);
  }
  while (file.tensors.size() < tensors) {
    const std::string name = header.name();
    if (!file.tensors.emplace(name, read_tensor_entry(header)).second)
      throw ModelError("tensor " + quote(name) + " is stored twice" + download_again);
  }
  const std::size_t alignment = data_alignment(file.metadata);
  const std::size_t start = (header.position() + alignment - 1) / alignment * alignment;
  if (start < bytes.size()) file.data = bytes.substr(start);
  return file;
}

}  // namespace microgpt::detail::gguf
