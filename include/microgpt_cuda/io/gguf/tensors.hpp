// The tensors of a GGUF file, as views of its bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/gguf/blocks.hpp"
#include "microgpt_cuda/io/gguf/container.hpp"
#include "microgpt_cuda/model/config.hpp"
#include "microgpt_cuda/model/strings.hpp"
#include "microgpt_cuda/model/tensor.hpp"

namespace microgpt::detail::gguf {

/// The name of the tensor type that a file gives as `number`, or the number if it has none.
inline std::string type_name(std::uint32_t number) {
  constexpr std::string_view names[] = {
      "F32",     "F16",   "Q4_0",   "Q4_1",  "",         "",         "Q5_0",     "Q5_1",    "Q8_0",
      "Q8_1",    "Q2_K",  "Q3_K",   "Q4_K",  "Q5_K",     "Q6_K",     "Q8_K",     "IQ2_XXS", "IQ2_XS",
      "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S",    "IQ4_XS",   "I8",       "I16",     "I32",
      "I64",     "F64",   "IQ1_M",  "BF16",  "Q4_0_4_4", "Q4_0_4_8", "Q4_0_8_8", "TQ1_0",   "TQ2_0",
      "",        "",      "",       "MXFP4", "NVFP4",    "Q1_0"};
  const bool is_named = number < std::size(names) && !names[number].empty();
  return is_named ? std::string(names[number]) : message("type ", number);
}

/// Sets the element type or the packing of `part`.
inline void set_type(Tensor::Part& part, const std::string& type) {
  constexpr std::pair<const char*, ElementType> plain[] = {
      {"F32", ElementType::f32}, {"F16", ElementType::f16}, {"BF16", ElementType::bf16}};
  std::string known;
  for (const auto& [name, element] : plain) {
    add_to_list(known, name);
    if (type != name) continue;
    part.type = element;
    return;
  }
  for (const Packing& packing : packings) {
    add_to_list(known, packing.name);
    if (type != packing.name) continue;
    part.packing = &packing;
    return;
  }
  throw ModelError(message("tensor ", quote(part.name), " is stored as ", type,
                           ", which this library lacks; use a file, such as a Q8_0 or Q4_K_M one, with only ",
                           known));
}

/// What keeps a file's bytes alive.
struct Storage {
  std::shared_ptr<const void> owner;
  decltype(Tensor::Part::release) release = nullptr;
};

/// Hands out each tensor once, and notices those that nobody took.
class Tensors {
 public:
  Tensors(std::map<std::string, TensorEntry> entries, std::string_view data, Storage storage)
      : entries_(std::move(entries)), data_(data), storage_(std::move(storage)) {}

  /// How many have not been taken.
  std::size_t size() const { return entries_.size(); }

  bool has(const std::string& name) const { return entries_.count(name) != 0; }

  /// Of a matrix that has not been taken.
  int rows(const std::string& name) const {
    const std::vector<std::uint64_t>& sizes = find(name)->second.sizes;
    const std::uint64_t rows = sizes.size() > 1 ? sizes[1] : 1;
    if (rows >= 1 && rows <= Config::max_size) return static_cast<int>(rows);
    throw ModelError(
        message("tensor ", quote(name), " has ", rows, " rows, but must have from 1 to ", Config::max_size));
  }

  Tensor matrix(const std::string& name, int rows, int columns) {
    Tensor::Part part = take(name, rows, columns);
    has_blocks_ = has_blocks_ || part.packing != nullptr;
    matrix_type_ = matrix_type_.value_or(part.type) == part.type ? part.type : ElementType::f32;
    return {std::move(part), columns};
  }

  /// One that files keep in f32 whatever their matrices are, such as a gain. It is never left packed.
  Tensor plain(const std::string& name, int rows, int columns) {
    Tensor tensor(take(name, rows, columns), columns);
    if (tensor.parts().front().packing != nullptr) return tensor.matrix();
    return tensor;
  }

  Tensor bias(const std::string& name, int size) { return plain(name, 1, size); }

  /// The type to run the matrices taken so far in: f16 if any is quantised, or else the narrowest for all.
  ElementType matrix_type() const {
    return has_blocks_ ? ElementType::f16 : matrix_type_.value_or(ElementType::f32);
  }

  void require_all_taken() const {
    if (entries_.empty()) return;
    throw ModelError("tensor " + quote(entries_.begin()->first) +
                     " has no place in the model that the metadata describes, and ignoring it could change "
                     "the results; use a plain language model");
  }

 private:
  using Entries = std::map<std::string, TensorEntry>;

  Entries::const_iterator find(const std::string& name) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) throw ModelError("tensor " + quote(name) + " is missing" + convert_again);
    return found;
  }

  static void require_shape(const std::string& name, std::vector<std::uint64_t> sizes, int rows,
                            int columns) {
    while (sizes.size() > 2 && sizes.back() == 1) sizes.pop_back();
    if (sizes.size() < 2) sizes.resize(2, 1);
    if (sizes == std::vector<std::uint64_t>{std::uint64_t(columns), std::uint64_t(rows)}) return;
    std::string shape;
    for (auto size = sizes.rbegin(); size != sizes.rend(); ++size) add_to_list(shape, std::to_string(*size));
    throw ModelError(message("tensor ", quote(name), " has shape [", shape, "], but the metadata needs [",
                             rows, ", ", columns, "]", convert_again));
  }

  /// No two tensors share a byte, so that a model is never much larger than its file.
  const char* claim(const std::string& name, std::uint64_t offset, std::size_t bytes) {
    if (offset > data_.size() || bytes > data_.size() - offset)
      throw ModelError("it ends before tensor " + quote(name) + " does, so it is truncated" + download_again);
    const auto next = claimed_.upper_bound(offset);
    if (next != claimed_.end() && next->second < offset + bytes)
      throw ModelError("tensor " + quote(name) + " overlaps another" + download_again);
    claimed_.emplace(offset + bytes, offset);
    return data_.data() + offset;
  }

  Tensor::Part take(const std::string& name, int rows, int columns) {
    const TensorEntry entry = entries_.extract(find(name)).mapped();
    Tensor::Part part{{}, ElementType::f32, rows, false, name, storage_.release};
    set_type(part, type_name(entry.type));
    require_shape(name, entry.sizes, rows, columns);
    if (part.packing != nullptr && columns % part.packing->weights != 0) {
      throw ModelError(message("tensor ", quote(name), " has rows of ", columns, ", which are not whole ",
                               part.packing->name, " blocks of ", part.packing->weights, convert_again));
    }
    const std::size_t bytes = part.bytes_for(static_cast<std::size_t>(rows) * columns);
    part.bytes = {storage_.owner, claim(name, entry.offset, bytes)};
    return part;
  }

  static constexpr const char* convert_again = "; download or convert the model again";

  Entries entries_;  // that have not been taken
  std::string_view data_;
  Storage storage_;
  std::map<std::uint64_t, std::uint64_t> claimed_;  // from where each taken tensor ends to where it starts
  std::optional<ElementType> matrix_type_;
  bool has_blocks_ = false;
};

}  // namespace microgpt::detail::gguf
