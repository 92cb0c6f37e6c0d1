#pragma once

#include <cstddef>

#include "microgpt_cuda/ops/projection.cuh"
#include "microgpt_cuda/warp/dense_weights.cuh"

namespace microgpt::ops {

enum class WeightLayout {
  nk,  ///< [outputs, inputs], as torch.nn.Linear keeps them
  kn,  ///< [inputs, outputs], as GPT-2's files keep them
};

/// `out` [M, N] = `x` [M, K] times the weights, plus `bias`, for M up to 16. `out` must not overlap the
/// inputs. It is fastest where `x` and `weights` start at, and have rows that are, multiples of 16 bytes.
template <class T, class Out = T>
struct Linear {
  MatrixView<Out> out = {};
  MatrixView<const T> x = {};
  MatrixView<const T> weights = {};
  WeightLayout layout = WeightLayout::nk;
  const T* bias = nullptr;  ///< [N], or null
};

}  // namespace microgpt::ops

namespace microgpt::detail {

/// Whether each row of the weights makes one output.
constexpr bool has_row_for_each_output(ops::WeightLayout layout) {
  switch (layout) {
    case ops::WeightLayout::nk:
      return true;
    case ops::WeightLayout::kn:
      break;
  }
  return false;
}

/// Checks `op`, and returns what `use(reader)` does for the reader that suits it.
template <class T, class Out, class Use>
auto with_reader(const ops::Linear<T, Out>& op, Use use) {
  const Require require{"linear"};
  const MatrixView<const T> weights = op.weights;
  const bool nk = has_row_for_each_output(op.layout);
  require.sound("weights", weights);
  check_projection(require, op.out, op.x, nk ? weights.rows : weights.columns,
                   nk ? weights.columns : weights.rows);
  if (is_packed(weights) && is_packed(op.x)) {
    return nk ? use(warp::NkWeights<T, true>{weights}) : use(warp::KnWeights<T, true>{weights});
  }
  return nk ? use(warp::NkWeights<T, false>{weights}) : use(warp::KnWeights<T, false>{weights});
}

}  // namespace microgpt::detail

namespace microgpt::ops {

/// Zero, unless N is so small that several blocks share each output.
template <class T, class Out>
std::size_t workspace_bytes(const Linear<T, Out>& op) {
  return detail::with_reader(op, [&](auto reader) { return detail::projection_workspace(reader, op.x); });
}

template <class T, class Out>
MICROGPT_LOCAL void linear(const Linear<T, Out>& op, const Context& context = {}) {
  detail::with_reader(op, [&](auto reader) {
    detail::launch_projection({"linear"}, reader, op.x, detail::StoreWithBias<T, Out>{op.out, op.bias},
                              context);
  });
}

}  // namespace microgpt::ops
