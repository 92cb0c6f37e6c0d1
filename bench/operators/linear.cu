// ops::linear, beside a plain GEMV, cuBLAS and cuBLASLt.
#include "cublas.hpp"
#include "microgpt_cuda/ops/linear.cuh"
#include "projection.cuh"

namespace bench {

template <class T>
struct DenseRows {
  MatrixView<const T> weights;

  template <class Visit>
  __device__ void for_each(int output, Visit visit) const {
#pragma unroll 4
    for (int input = warp::lane(); input < weights.columns; input += warp::size) {
      visit(input, to_float(weights.row(output)[input]));
    }
  }
};

namespace {

constexpr int kn_warps = 16;

/// For [k, n] weights: a lane for each output, so that loads coalesce, and the warps share out the inputs.
template <int Tokens, class T>
__global__ void lane_per_output(ops::Linear<T> op) {
  const int output = static_cast<int>(blockIdx.x) * warp::size + warp::lane();
  const bool exists = output < op.out.columns;
  Sums<Tokens> sums;
#pragma unroll 4
  for (int input = warp::index(); exists && input < op.x.columns; input += kn_warps) {
    sums.add(op.x, input, to_float(op.weights.row(input)[output]));
  }
  auto* of_thread = shared_memory<Sums<Tokens>>();
  of_thread[threadIdx.x] = sums;
  __syncthreads();
  const int token = warp::index();
  if (!exists || token >= op.x.rows) return;
  float total = 0;
  for (int i = 0; i < kn_warps; ++i) total += of_thread[i * warp::size + warp::lane()].of_token[token];
  op.out.row(token)[output] = from_float<T>(total);
}

template <class T>
void plain_linear(const ops::Linear<T>& op, cudaStream_t stream) {
  if (op.layout == ops::WeightLayout::nk) {
    return launch_warp_per_output(op.out, op.x, DenseRows<T>{op.weights}, stream);
  }
  constexpr int threads = kn_warps * warp::size;
  launch(op.x.rows == 1 ? lane_per_output<1, T> : lane_per_output<16, T>,
         {pieces(op.out.columns, warp::size), threads, threads * sizeof(Sums<16>), stream}, op);
}

template <class T>
OperatorTimes measure_as(const LinearShape& shape, bool with_peers) {
  const int sets = sets_for(sizeof(T) * shape.n * shape.k);
  const Sets<T> weights(sets, shape.kn ? shape.k : shape.n, shape.kn ? shape.n : shape.k,
                        Normal<T>{1 / std::sqrt(static_cast<float>(shape.k))});
  const Sets<T> x(sets, shape.m, shape.k, Normal<T>{});
  const Sets<T> out(sets, shape.m, shape.n);
  const auto op = [&](int set) {
    return ops::Linear<T>{out[set], x[set], weights[set],
                          shape.kn ? ops::WeightLayout::kn : ops::WeightLayout::nk};
  };

  const Trial trial = projection_trial(
      sets, out, x, [&](int output) { return shape.kn ? weights.column(output) : weights.row(output); });
  OperatorTimes times =
      time_operator(trial, weights.bytes() + x.bytes() + out.bytes(), ops::workspace_bytes(op(0)),
                    [&](int set, const ops::Context& context) { ops::linear(op(set), context); });
  if (!with_peers) return times;
  const Call plain = [&](int set, cudaStream_t stream) { plain_linear(op(set), stream); };
  times.peers.push_back(time_peer(trial, "plain", {plain}));
  const auto operands = [&](int set) { return Operands{out[set].data, x[set].data, weights[set].data}; };
  for (const LibraryPeer& peer : cublas_peers(shape, operands)) {
    times.peers.push_back(time_peer(trial, peer.name, peer.candidates));
  }
  return times;
}

}  // namespace

OperatorTimes measure(const LinearShape& shape, bool with_peers) {
  return with_element(shape.type,
                      [&](auto element) { return measure_as<decltype(element)>(shape, with_peers); });
}

}  // namespace bench
