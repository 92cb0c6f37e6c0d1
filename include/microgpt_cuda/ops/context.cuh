// What all the operators share. An operator checks its arguments and enqueues its kernels on the current GPU.
// It never allocates or waits, so it can be captured in a graph. Its pointers are to memory that the GPU can
// reach, and need only their element's alignment; rows may have any stride. With no rows it does nothing.
#pragma once

#include <cstddef>
#include <utility>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/matrix_view.hpp"
#include "microgpt_cuda/core/pack.cuh"

namespace microgpt::ops {

/// GPU memory for an operator's own use, aligned to 16 bytes. It need not be initialised, and operators on
/// one stream can share it. Those that need one have a `workspace_bytes`, which depends on the current GPU.
struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
};

struct Context {
  cudaStream_t stream = nullptr;
  Workspace workspace = {};
  /// From sm_90 on, lets a kernel start while the one before it ends. It still waits to read or write.
  bool overlap = true;
};

}  // namespace microgpt::ops

namespace microgpt::detail {

inline int multiprocessors() { return current_attribute(cudaDevAttrMultiProcessorCount); }

/// Launches a kernel that calls `await_previous_kernel`.
template <class... Parameters, class... Arguments>
MICROGPT_LOCAL void launch_in(const ops::Context& context, void (*kernel)(Parameters...), Grid grid,
                              Arguments&&... arguments) {
  grid.stream = context.stream;
  grid.overlap = context.overlap && can_overlap(kernel);
  launch(kernel, grid, std::forward<Arguments>(arguments)...);
}

/// Whether `view` is made of whole, aligned packs.
template <class T>
bool is_packed(MatrixView<const T> view) {
  return is_pack_aligned(view.data) && view.columns % pack_size<T> == 0 &&
         (view.rows <= 1 || view.stride % pack_size<T> == 0);
}

/// An operator's checks. Each throws an ArgumentError that names the operator and the argument.
struct Require {
  const char* operation;

  template <class... Parts>
  void that(bool holds, const Parts&... parts) const {
    if (!holds) throw ArgumentError(message(operation, ": ", parts...));
  }

  void range(const char* name, long long value, long long lowest, long long highest) const {
    that(value >= lowest && value <= highest, name, " is ", value, ", but must be from ", lowest, " to ",
         highest);
  }

  void pointer(const char* name, const void* data) const { that(data != nullptr, name, " is null"); }

  template <class T>
  void shape(const char* name, MatrixView<T> view, int rows, int columns) const {
    that(view.rows >= 0 && view.columns >= 0, name, " has the negative shape [", view.rows, ", ",
         view.columns, "]");
    that(view.rows == rows && view.columns == columns, name, " has shape [", view.rows, ", ", view.columns,
         "], but must be [", rows, ", ", columns, "]");
    that(rows <= 1 || view.stride >= columns, name, " has a stride of ", view.stride, ", less than its ",
         columns, " columns");
    if (rows > 0 && columns > 0) pointer(name, view.data);
  }

  /// For a view whose shape the others follow.
  template <class T>
  void sound(const char* name, MatrixView<T> view) const {
    shape(name, view, view.rows, view.columns);
  }

  template <class T>
  T* workspace(ops::Workspace given, std::size_t bytes) const {
    that(given.bytes >= bytes, "workspace has ", given.bytes, " bytes, but needs ", bytes,
         "; see workspace_bytes");
    if (bytes > 0) pointer("workspace", given.data);
    that(bytes == 0 || is_pack_aligned(given.data), "workspace must be aligned to ", pack_bytes, " bytes");
    return static_cast<T*>(given.data);
  }
};

}  // namespace microgpt::detail
