// The tensors of a Hugging Face folder, in one file or in shards.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/folder/settings.hpp"
#include "microgpt_cuda/io/mapped_file.hpp"
#include "microgpt_cuda/io/safetensors.hpp"
#include "microgpt_cuda/model/weights.hpp"

namespace microgpt::detail {

inline constexpr const char* single_file_name = "model.safetensors";
inline constexpr const char* shard_index_name = "model.safetensors.index.json";

inline std::set<std::string> shard_names(const Settings& index) {
  std::set<std::string> names;
  const std::string map = index.describe("weight_map");
  for (const auto& [tensor, value] : as_object(index.at("weight_map"), map)) {
    const auto name = as<std::string>(value, "each entry of " + map);
    // Only the name is checked, since in Hugging Face's cache every file is a link out of its folder.
    const bool is_dots = name.find_first_not_of('.') == std::string::npos;
    if (is_dots || name.find_first_of(std::string("/\\\0", 3)) != std::string::npos) {
      throw ModelError(message(shard_index_name, " lists the shard ", quote(name),
                               ", which is not a plain file name; keep the shards beside it"));
    }
    names.insert(name);
  }
  return names;
}

inline std::set<std::string> weight_file_names(const std::filesystem::path& folder) {
  if (is_present(folder / single_file_name)) return {single_file_name};
  if (is_present(folder / shard_index_name)) return shard_names(Settings::read(folder / shard_index_name));
  if (is_present(folder / "pytorch_model.bin") || is_present(folder / "pytorch_model.bin.index.json")) {
    throw ModelError(
        "its weights are a pickle, pytorch_model.bin; download model.safetensors, or write it with "
        "transformers: AutoModelForCausalLM.from_pretrained(folder).save_pretrained(folder)");
  }
  throw ModelError(
      message("it has neither ", single_file_name, " nor ", shard_index_name, "; download the weights too"));
}

/// Hands out each tensor once, as a view of its mapped file, and notices those that nobody took.
class FolderTensors {
 public:
  /// Names are asked for without `prefix`, which a file has or lacks by the class that saved it.
  FolderTensors(const std::filesystem::path& folder, std::string prefix) : prefix_(std::move(prefix)) {
    for (const std::string& name : weight_file_names(folder)) {
      std::error_code unknown;
      if (!std::filesystem::exists(folder / name, unknown))
        throw ModelError(quote(name) + " is missing; download it into the folder");
      naming(quote(name), [&] { add(map_file(folder / name)); });
    }
  }

  bool has(const std::string& name) const { return entries_.count(name) != 0; }

  /// Whether both are there and hold the same bits.
  bool are_equal(const std::string& first, const std::string& second) const {
    if (!has(first) || !has(second)) return false;
    const StoredTensor& a = entries_.at(first).stored;
    const StoredTensor& b = entries_.at(second).stored;
    return a.type == b.type && a.shape == b.shape && a.bytes == b.bytes;
  }

  /// Drops a tensor that holds nothing of the model's, if it is there.
  void skip(const std::string& name) { entries_.erase(name); }

  Tensor vector(const std::string& name, int size) { return {take(name, {size}), size}; }

  /// A `transposed` one is stored as [columns, rows].
  Tensor matrix(const std::string& name, int rows, int columns, bool transposed = false) {
    Tensor::Part part = take(name, transposed ? std::vector{columns, rows} : std::vector{rows, columns});
    part.rows = rows;
    part.transposed = transposed;
    matrix_type_ = matrix_type_.value_or(part.type) == part.type ? part.type : ElementType::f32;
    return {std::move(part), columns};
  }

  /// The narrowest type that holds all the matrices taken so far.
  ElementType matrix_type() const { return matrix_type_.value_or(ElementType::f32); }

  void require_all_taken() const {
    if (entries_.empty()) return;
    throw ModelError("tensor " + quote(entries_.begin()->second.full_name) +
                     " has no place in the model that config.json describes, and ignoring it could change "
                     "the results; use a plain language model with its own config.json");
  }

 private:
  struct Entry {
    std::string full_name;
    StoredTensor stored;
    std::shared_ptr<const void> mapping;
  };

  void add(const MappedFile& file) {
    refuse_lfs_pointer(file.bytes);
    for (auto& [name, stored] : parse_safetensors(file.bytes).tensors) {
      const std::string key = name.substr(starts_with(name, prefix_) ? prefix_.size() : 0);
      if (!entries_.emplace(key, Entry{name, std::move(stored), file.owner}).second)
        throw ModelError("tensor " + quote(name) + " is stored twice; save or download the model again");
    }
  }

  static std::string shape_text(const std::vector<int>& shape) {
    std::string text;
    for (const int size : shape) text += message(text.empty() ? "" : ", ", size);
    return "[" + text + "]";
  }

  static ElementType element_type(const Entry& entry) {
    if (entry.stored.type == "F32") return ElementType::f32;
    if (entry.stored.type == "F16") return ElementType::f16;
    if (entry.stored.type == "BF16") return ElementType::bf16;
    throw ModelError("tensor " + quote(entry.full_name) + " is " + quote(entry.stored.type) +
                     "; use a model in F32, F16 or BF16");
  }

  /// As one row.
  Tensor::Part take(const std::string& name, const std::vector<int>& shape) {
    constexpr const char* remedy = "; take config.json and the weights from the same model";
    const auto found = entries_.extract(name);
    if (!found) throw ModelError("tensor " + quote(name) + " is missing" + remedy);
    const Entry& entry = found.mapped();
    const ElementType type = element_type(entry);
    if (entry.stored.shape != shape) {
      throw ModelError("tensor " + quote(entry.full_name) + " has shape " + shape_text(entry.stored.shape) +
                       ", but config.json needs " + shape_text(shape) + remedy);
    }
    require_bytes(entry.full_name, entry.stored, size_of(type));
    return {{entry.mapping, entry.stored.bytes.data()}, type, 1, false, entry.full_name, release_mapped};
  }

  std::string prefix_;
  std::map<std::string, Entry> entries_;
  std::optional<ElementType> matrix_type_;
};

/// Takes the token embedding, whose name is `embedding`, and the head. As in transformers, a tied pair may be
/// stored under either name or both, and is untied if the two differ.
inline void take_embedding_and_head(FolderTensors& tensors, const std::string& embedding, Config& config,
                                    Weights& weights) {
  const std::string head = "lm_head.weight";
  if (config.tied_head && tensors.are_equal(embedding, head)) tensors.skip(head);
  if (tensors.has(embedding) && tensors.has(head)) config.tied_head = false;
  const std::string& stored = config.tied_head && tensors.has(head) ? head : embedding;
  weights.token_embedding = tensors.matrix(stored, config.vocabulary, config.width);
  if (!config.tied_head) weights.own_head = tensors.matrix(head, config.vocabulary, config.width);
}

}  // namespace microgpt::detail
