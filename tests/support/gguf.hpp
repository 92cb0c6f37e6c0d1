// The GGUF files that tests/fixtures/make_ggufs.py wrote, and a way to write them again with changes.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/io/gguf/container.hpp"
#include "microgpt_cuda/io/safetensors.hpp"
#include "support/files.hpp"

namespace test {

inline const std::string gguf_folder = MICROGPT_SOURCE_DIR "/tests/fixtures/ggufs/";

inline const std::vector<std::string> gguf_families = {
    "gemma3",  "gpt2",  "gpt_neox",   "gpt_neox_old", "llama3", "llama_linear",
    "mistral", "qwen2", "qwen2_yarn", "qwen3",        "smollm3"};
inline const std::vector<std::string> gguf_block_types = {"Q8_0", "Q4_0", "Q5_0", "IQ4_NL", "Q4_1",
                                                          "Q5_1", "Q4_K", "Q5_K", "Q6_K"};

inline std::string gguf_path(const std::string& name) { return gguf_folder + name + ".gguf"; }

/// Under a file's name, its logits for `gguf_tokens`. With " weights" added, its embedding's first two rows.
inline microgpt::Matrix gguf_expected(const std::string& name) {
  const std::string bytes = contents(gguf_folder + "expected.safetensors");
  return microgpt::detail::to_matrix(name, microgpt::detail::parse_safetensors(bytes).tensors.at(name));
}

inline std::vector<int> gguf_tokens(const microgpt::Matrix& logits) {
  std::vector<int> tokens(logits.rows);
  for (int i = 0; i < logits.rows; ++i) tokens[i] = (3 + 7 * i) % logits.columns;
  return tokens;
}

/// A GGUF file whose header is JSON, for a test to change.
class Gguf {
 public:
  using Json = nlohmann::json;

  Json metadata;
  Json tensors = Json::object();  ///< each name's "sizes", "type" and "offset"
  std::string data;

  explicit Gguf(std::string_view bytes) {
    const microgpt::detail::gguf::Container file = microgpt::detail::gguf::parse(bytes);
    metadata = file.metadata;
    for (const auto& [name, entry] : file.tensors)
      tensors[name] = {{"sizes", entry.sizes}, {"type", entry.type}, {"offset", entry.offset}};
    data = file.data;
  }

  static Gguf fixture(const std::string& name) { return Gguf(contents(gguf_path(name))); }

  /// Sets these keys, and removes those that are null.
  Gguf with(const Json& changes) const {
    Gguf changed = *this;
    changed.metadata.merge_patch(changes);
    return changed;
  }

  template <class T>
  static std::string number(T value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
  }

  static std::string text(const std::string& value) { return number<std::uint64_t>(value.size()) + value; }

  static std::string header(std::uint64_t tensor_count, std::uint64_t key_count) {
    return "GGUF" + number<std::uint32_t>(3) + number(tensor_count) + number(key_count);
  }

  /// Throws one of nlohmann's exceptions for JSON that GGUF cannot hold.
  std::string bytes(std::size_t alignment = 32) const {
    std::string file = header(tensors.size(), metadata.size());
    for (const auto& [key, value] : metadata.get_ref<const Json::object_t&>())
      file += text(key) + number(type_of(value)) + encoded(value, type_of(value));
    for (const auto& [name, entry] : tensors.get_ref<const Json::object_t&>()) {
      file += text(name) + number<std::uint32_t>(entry.at("sizes").size());
      for (const Json& size : entry.at("sizes")) file += number(whole(size));
      file += number<std::uint32_t>(whole(entry.at("type"))) + number(whole(entry.at("offset")));
    }
    file.resize((file.size() + alignment - 1) / alignment * alignment);
    return file + data;
  }

 private:
  enum class Type : std::uint32_t { flag = 7, text, list, u64, i64, f64 };

  static std::uint64_t whole(const Json& value) {
    return value.is_number_integer() ? value.get<std::uint64_t>()
                                     : value.get_ref<const Json::number_unsigned_t&>();
  }

  static Type type_of(const Json& value) {
    if (value.is_boolean()) return Type::flag;
    if (value.is_array()) return Type::list;
    if (value.is_number_float()) return Type::f64;
    if (value.is_number_integer()) return value.is_number_unsigned() ? Type::u64 : Type::i64;
    return Type::text;
  }

  static std::string encoded(const Json& value, Type type) {
    if (type == Type::flag) return number(value.get<bool>());
    if (type == Type::text) return text(value.get<std::string>());
    if (type == Type::f64) return number(value.get<double>());
    if (type != Type::list) return number(whole(value));
    const auto& entries = value.get_ref<const Json::array_t&>();
    const Type inner = entries.empty() ? Type::text : type_of(entries[0]);
    std::string list = number(inner) + number<std::uint64_t>(entries.size());
    for (const Json& entry : entries) list += encoded(entry, inner);
    return list;
  }
};

}  // namespace test
