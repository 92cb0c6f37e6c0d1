// A tensor of a safetensors file, left where it lies.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/mapped_file.hpp"
#include "microgpt_cuda/io/safetensors.hpp"
#include "microgpt_cuda/io/text.hpp"
#include "microgpt_cuda/model/strings.hpp"
#include "microgpt_cuda/model/tensor.hpp"

namespace microgpt::detail {

struct MappedTensor {
  std::string full_name;
  StoredTensor stored;
  std::shared_ptr<const void> mapping;

  ElementType type() const {
    if (stored.type == "F32") return ElementType::f32;
    if (stored.type == "F16") return ElementType::f16;
    if (stored.type == "BF16") return ElementType::bf16;
    throw ModelError("tensor " + quote(full_name) + " is " + quote(stored.type) +
                     "; use a model in F32, F16 or BF16");
  }

  /// As one row. Throws a ModelError unless it has the `shape` that `source` calls for.
  Tensor::Part part(const std::vector<int>& shape, const char* source, const char* remedy) const {
    const ElementType element = type();
    if (stored.shape != shape) {
      throw ModelError(message("tensor ", quote(full_name), " has shape ", shape_text(stored.shape), ", but ",
                               source, " needs ", shape_text(shape), remedy));
    }
    require_bytes(full_name, stored, size_of(element));
    return {{mapping, stored.bytes.data()}, element, 1, false, full_name, release_mapped};
  }

 private:
  static std::string shape_text(const std::vector<int>& shape) {
    std::string text;
    for (const int size : shape) add_to_list(text, std::to_string(size));
    return "[" + text + "]";
  }
};

/// Adds those of `file` to `all`.
inline void add_tensors(std::vector<MappedTensor>& all, const MappedFile& file) {
  refuse_lfs_pointer(file.bytes);
  for (auto& [name, stored] : parse_safetensors(file.bytes).tensors)
    all.push_back({name, std::move(stored), file.owner});
}

}  // namespace microgpt::detail
