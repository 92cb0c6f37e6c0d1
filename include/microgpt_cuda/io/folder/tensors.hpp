// The tensors of a Hugging Face folder, in one file or in shards.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/folder/mapped_tensor.hpp"
#include "microgpt_cuda/io/folder/weight_files.hpp"
#include "microgpt_cuda/io/lora/adapter.hpp"
#include "microgpt_cuda/io/wrappers.hpp"
#include "microgpt_cuda/model/weights.hpp"

namespace microgpt::detail {

/// Hands out each tensor once, as a view of its mapped file, and notices those that nobody took.
class FolderTensors {
 public:
  /// Names are asked for without `prefix`, which a file has or lacks by the class that saved it, and without
  /// whatever training code put before that.
  FolderTensors(const std::filesystem::path& folder, const std::string& prefix) {
    std::vector<Entry> all;
    for (const std::string& name : weight_file_names(folder)) {
      std::error_code unknown;
      if (std::filesystem::status(folder / name, unknown).type() == std::filesystem::file_type::not_found)
        throw ModelError(quote(name) + " is missing; download it into the folder");
      naming(quote(name), [&] { add_tensors(all, map_file(folder / name)); });
    }
    const std::string shared = shared_prefix(all);
    for (Entry& entry : all) {
      std::string key = without_wrappers(entry.full_name);
      if (starts_with(key, shared)) key.erase(0, shared.size());
      if (starts_with(key, prefix)) key.erase(0, prefix.size());
      keep(key, std::move(entry));
    }
  }

  /// The tensors that are taken from now on have `adapter` merged into them.
  void merge(lora::Adapter adapter) { adapter_ = std::move(adapter); }

  /// Puts a tied pair under both its names, if the adapter makes the two differ.
  void untie_if_adapted(const std::string& embedding, const std::string& head) {
    if (!adapter_ || has(embedding) == has(head) || adapter_->keeps_tied(embedding, head)) return;
    entries_.emplace(has(head) ? embedding : head, entries_.at(has(head) ? head : embedding));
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

  Tensor vector(const std::string& name, int size) {
    return adapted(name, {take(name, {size}), size}, {size});
  }

  /// Zeros, as in transformers, where no layer has this bias. One that only some lack is missing.
  Tensor bias(const std::string& name, int size) {
    if (kinds_.count(kind_of(name)) != 0) return vector(name, size);
    zero_biases_.push_back(name);
    return Matrix(1, size);
  }

  /// A `transposed` one is stored as [columns, rows].
  Tensor matrix(const std::string& name, int rows, int columns, bool transposed = false) {
    const std::vector<int> shape = transposed ? std::vector{columns, rows} : std::vector{rows, columns};
    Tensor::Part part = take(name, shape);
    part.rows = rows;
    part.transposed = transposed;
    matrix_type_ = matrix_type_.value_or(part.type) == part.type ? part.type : ElementType::f32;
    return adapted(name, {std::move(part), columns}, shape);
  }

  /// The narrowest type that holds all the matrices taken so far.
  ElementType matrix_type() const { return matrix_type_.value_or(ElementType::f32); }

  /// What was left out or made up.
  std::vector<std::string> assumptions() const {
    std::vector<std::string> result;
    if (!other_heads_.empty())
      result.push_back("that a head for another task can be skipped (" + quote_some(other_heads_) + ")");
    if (!zero_biases_.empty())
      result.push_back(message("zeros for the biases that the weights lack (", zero_biases_.size(), ", from ",
                               quote(zero_biases_[0]), " on)"));
    return result;
  }

  void require_all_taken() const {
    if (adapter_) adapter_->require_all_taken();
    if (entries_.empty()) return;
    throw ModelError("tensor " + quote(entries_.begin()->second.full_name) +
                     " has no place in the model that config.json describes, and ignoring it could change "
                     "the results; use a plain language model with its own config.json");
  }

 private:
  using Entry = MappedTensor;

  /// The leading parts, each with its dot, that every name has: a module that held the whole model. A head
  /// for another task may stand beside that module.
  static std::string shared_prefix(const std::vector<Entry>& all) {
    std::optional<std::string> shared;
    for (const Entry& entry : all) {
      const std::string name = without_wrappers(entry.full_name);
      if (is_other_head(name)) continue;
      if (!shared) shared = name;
      shared->erase(std::mismatch(shared->begin(), shared->end(), name.begin(), name.end()).first,
                    shared->end());
    }
    return shared ? shared->substr(0, shared->rfind('.') + 1) : "";
  }

  /// Whether `key` is in a head for another task, which reads the last layer and gives nothing back to it.
  static bool is_other_head(const std::string& key) {
    for (const char* head :
         {"multiple_choice_head.", "score.", "classifier.", "qa_outputs.", "v_head.", "value_head."}) {
      if (starts_with(key, head)) return true;
    }
    return false;
  }

  /// What a tensor's name has in common with its twins' in the other layers.
  static std::string kind_of(std::string name) {
    const std::size_t number = std::min(name.find_first_of("0123456789"), name.size());
    return name.erase(number, name.find('.', number) - number);
  }

  void keep(const std::string& key, Entry entry) {
    const std::string name = entry.full_name;
    if (is_other_head(key)) return other_heads_.push_back(name);
    kinds_.insert(kind_of(key));
    if (!entries_.emplace(key, std::move(entry)).second)
      throw ModelError("tensor " + quote(name) + " is stored twice; save or download the model again");
    all_names_.push_back(name);
  }

  /// The names that are left, where any are, since the missing tensor may be among them under another.
  std::string describe_names() const {
    std::vector<std::string> names;
    names.reserve(entries_.size());
    for (const auto& [key, entry] : entries_) names.push_back(entry.full_name);
    return quote_some(names.empty() ? all_names_ : names);
  }

  Tensor adapted(const std::string& name, Tensor tensor, const std::vector<int>& shape) {
    return adapter_ ? adapter_->adapt(name, std::move(tensor), shape) : tensor;
  }

  /// As one row.
  Tensor::Part take(const std::string& name, const std::vector<int>& shape) {
    constexpr const char* remedy = "; take config.json and the weights from the same model";
    const auto found = entries_.extract(name);
    if (!found)
      throw ModelError("tensor " + quote(name) + " is missing, and the weights have " + describe_names() +
                       remedy);
    return found.mapped().part(shape, "config.json", remedy);
  }

  std::map<std::string, Entry> entries_;  // that have not been taken
  std::vector<std::string> all_names_;
  std::set<std::string> kinds_;
  std::vector<std::string> other_heads_;
  std::vector<std::string> zero_biases_;
  std::optional<ElementType> matrix_type_;
  std::optional<lora::Adapter> adapter_;
};

/// A norm with a gain and a bias.
inline NormWeights take_layer_norm(FolderTensors& tensors, const std::string& name, int width) {
  return {tensors.vector(name + ".weight", width), tensors.bias(name + ".bias", width)};
}

/// Takes the token embedding, whose name is `embedding`, and the head. As in transformers, a tied pair may be
/// stored under either name or both, and is untied if the two differ.
inline void take_embedding_and_head(FolderTensors& tensors, const std::string& embedding, Config& config,
                                    Weights& weights, const std::string& head = "lm_head.weight") {
  if (config.tied_head && tensors.are_equal(embedding, head)) tensors.skip(head);
  if (config.tied_head) tensors.untie_if_adapted(embedding, head);
  if (tensors.has(embedding) && tensors.has(head)) config.tied_head = false;
  const std::string& stored = config.tied_head && tensors.has(head) ? head : embedding;
  weights.token_embedding = tensors.matrix(stored, config.vocabulary, config.width);
  if (!config.tied_head) weights.own_head = tensors.matrix(head, config.vocabulary, config.width);
}

}  // namespace microgpt::detail
