#pragma once

#include <cstddef>

#include "microgpt_cuda/ops/projection.cuh"
#include "microgpt_cuda/ops/quantize.hpp"
#include "microgpt_cuda/warp/int4_weights.cuh"

namespace microgpt::ops {

/// `Linear` with 4-bit weights [N, K], as `pack` in quantize.hpp makes them. `T` is Half or BFloat16.
template <class T, class Out = T>
struct LinearW4 {
  static_assert(sizeof(T) == 2, "4-bit weights take 16-bit activations");

  MatrixView<Out> out = {};
  MatrixView<const T> x = {};
  Int4View weights = {};
  const T* bias = nullptr;  ///< [N], or null
};

}  // namespace microgpt::ops

namespace microgpt::detail {

/// Checks `op`, and returns what `use(reader)` does for the reader that suits it.
template <class T, class Out, class Use>
auto with_reader(const ops::LinearW4<T, Out>& op, Use use) {
  const Require require{"linear_w4"};
  const Int4View weights = op.weights;
  check_int4_shape(require.operation, weights.shape);
  check_projection(require, op.out, op.x, weights.shape.rows, weights.shape.columns);
  for (const auto& [name, data] :
       {std::pair{"weights.codes", weights.codes}, std::pair{"weights.groups", weights.groups}}) {
    if (weights.shape.rows > 0) require.pointer(name, data);
    require.that(is_pack_aligned(data), name, " must be aligned to ", pack_bytes, " bytes");
  }
  if (!is_packed(op.x)) return use(warp::Int4Weights<T, false>{weights});
  using Wide = warp::Int4Weights<T, true, true>;
  const bool fills_the_gpu = weights.shape.rows / block::tile_outputs<Wide> >= multiprocessors() * 3 / 2;
  return fills_the_gpu ? use(Wide{weights}) : use(warp::Int4Weights<T, true>{weights});
}

}  // namespace microgpt::detail

namespace microgpt::ops {

/// Zero, unless N is so small that several blocks share each output.
template <class T, class Out>
std::size_t workspace_bytes(const LinearW4<T, Out>& op) {
  return detail::with_reader(op, [&](auto reader) { return detail::projection_workspace(reader, op.x); });
}

template <class T, class Out>
MICROGPT_LOCAL void linear_w4(const LinearW4<T, Out>& op, const Context& context = {}) {
  detail::with_reader(op, [&](auto reader) {
    detail::launch_projection({"linear_w4"}, reader, op.x, detail::StoreWithBias<T, Out>{op.out, op.bias},
                              context);
  });
}

}  // namespace microgpt::ops
