// An operator's tensors, as DLPack describes them, and their checked views. It needs neither Python nor CUDA.
#pragma once

#include <climits>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

#include "microgpt_cuda/core/elements.hpp"
#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/matrix_view.hpp"
#include "microgpt_cuda/model/strings.hpp"
#include "microgpt_cuda/runtime/info.hpp"

namespace python {

struct Tensor {
  void* data;
  std::string type;  ///< such as float16
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;  ///< in elements
};

template <class T>
constexpr const char* type_name = std::is_same_v<T, float>                ? "float32"
                                  : std::is_same_v<T, microgpt::Half>     ? "float16"
                                  : std::is_same_v<T, microgpt::BFloat16> ? "bfloat16"
                                  : sizeof(T) == 1                        ? "uint8"
                                  : sizeof(T) == 4                        ? "int32"
                                                                          : "int64";

/// One call's arguments by name. A tensor that was left out has a null view. A tensor of another type, shape
/// or stride than is asked for is an ArgumentError.
struct Call {
  std::string operation;
  std::map<std::string, Tensor> tensors;
  int device;
  CUstream_st* stream;

  template <class... Parts>
  void require(bool holds, const Parts&... parts) const {
    if (!holds) throw microgpt::ArgumentError(microgpt::detail::message(operation, ": ", parts...));
  }

  bool has(const char* name) const { return tensors.count(name) > 0; }

  template <class T>
  bool is(const char* name) const {
    return has(name) && tensors.at(name).type == type_name<std::remove_const_t<T>>;
  }

  /// Its size along `axis`, if it has as many axes as `axes` names.
  int size(const char* name, const std::vector<const char*>& axes, std::size_t axis) const {
    require(has(name), name, " is None");
    const std::vector<std::int64_t>& shape = tensors.at(name).shape;
    if (shape.size() != axes.size())
      require(false, name, " has shape ", list(shape), ", but must be ", list(axes));
    require(shape[axis] <= INT_MAX, name, " has 2^31 ", axes[axis], " or more");
    return static_cast<int>(shape[axis]);
  }

  /// A row for each index of its first axis. That may have any stride, and the others must be contiguous.
  template <class T>
  microgpt::MatrixView<T> rows(const char* name, const std::vector<const char*>& axes) const {
    if (!has(name)) return {};
    const Tensor& tensor = tensors.at(name);
    require(is<T>(name), name, " is ", tensor.type, ", but must be ", type_name<std::remove_const_t<T>>);
    require(reinterpret_cast<std::uintptr_t>(tensor.data) % alignof(T) == 0, name,
            " is not aligned to its elements");
    const int count = size(name, axes, 0);
    std::int64_t columns = 1;
    bool is_packed = true;
    for (std::size_t axis = axes.size() - 1; axis > 0 && columns <= INT_MAX; --axis) {
      is_packed = is_packed && (tensor.shape[axis] <= 1 || tensor.strides[axis] == columns);
      columns *= size(name, axes, axis);
    }
    const std::int64_t stride = count <= 1 ? columns : tensor.strides[0];
    if (count > 0 && (!is_packed || stride < columns || (axes.size() == 1 && stride != 1)))
      require(false, name, " has strides ", list(tensor.strides), " for its shape ", list(tensor.shape),
              "; make it contiguous");
    require(stride <= INT_MAX, name, " has rows of 2^31 elements or more");
    return {static_cast<T*>(tensor.data), count, static_cast<int>(columns), static_cast<int>(stride)};
  }

  /// A contiguous tensor of one axis.
  template <class T>
  T* row(const char* name, const char* axis, std::size_t length) const {
    const microgpt::MatrixView<T> view = rows<T>(name, {axis});
    require(!has(name) || static_cast<std::size_t>(view.rows) == length, name, " has ", view.rows,
            " elements, but must have ", length, ", its ", axis);
    return view.data;
  }

  void require_same_shape(const char* name, const char* other) const {
    require(has(name) && has(other), name, " or ", other, " is None");
    const auto& shape = tensors.at(name).shape;
    const auto& wanted = tensors.at(other).shape;
    if (shape != wanted)
      require(false, name, " has shape ", list(shape), ", but must have that of ", other, ", ", list(wanted));
  }

 private:
  template <class Item>
  static std::string list(const std::vector<Item>& items) {
    std::string text;
    for (const Item& item : items) microgpt::detail::add_to_list(text, microgpt::detail::message(item));
    return "[" + text + "]";
  }
};

}  // namespace python
