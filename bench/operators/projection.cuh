// What the dense and the 4-bit projections share: their check, and the plain kernel.
#pragma once

#include <numeric>

#include "contest.cuh"
#include "microgpt_cuda/warp/reduce.cuh"

namespace bench {

/// A trial of `out` = `x` times the weights, where `weights_of(output)` is one output's, in the checked set.
/// A spread of the outputs is compared with the CPU's, and all must have been written.
template <class T, class WeightsOf>
Trial projection_trial(int sets, const Sets<T>& out, const Sets<T>& x, WeightsOf weights_of) {
  const int tokens = out[0].rows;
  const std::vector<int> outputs = spread_over(out[0].columns, 48);
  std::vector<std::vector<double>> inputs(tokens);
  std::vector<std::vector<double>> wanted(tokens);
  for (int token = 0; token < tokens; ++token) inputs[token] = x.row(token);
  for (const int output : outputs) {
    const std::vector<double> weights = weights_of(output);
    for (int token = 0; token < tokens; ++token) {
      wanted[token].push_back(std::inner_product(weights.begin(), weights.end(), inputs[token].begin(), 0.0));
    }
  }
  const auto check_rows = [&out, tokens, outputs, wanted] {
    for (int token = 0; token < tokens; ++token) {
      const std::vector<double> row = out.row(token);
      expect(std::isfinite(std::accumulate(row.begin(), row.end(), 0.0)), "row ", token,
             " of out is not finite");
      std::vector<double> got(outputs.size());
      std::transform(outputs.begin(), outputs.end(), got.begin(), [&](int output) { return row[output]; });
      expect_close<T>("out", token, got, wanted[token]);
    }
  };
  return {sets, [&out] { out.poison(); }, check_rows};
}

/// A thread's running sums for one output.
template <int Tokens>
struct Sums {
  float of_token[Tokens] = {};

  template <class T>
  __device__ void add(MatrixView<const T> x, int input, float weight) {
#pragma unroll
    for (int token = 0; token < Tokens; ++token) {
      if (token < x.rows) of_token[token] += weight * to_float(x.row(token)[input]);
    }
  }
};

/// `weights.for_each(output, visit)` calls `visit(input, weight)` for this lane's share of an output's
/// weights.
template <int Tokens, class T, class Weights>
__global__ void warp_per_output(MatrixView<T> out, MatrixView<const T> x, Weights weights) {
  const auto output = static_cast<int>(grid_thread() / warp::size);
  if (output >= out.columns) return;
  Sums<Tokens> sums;
  weights.for_each(output, [&](int input, float weight) { sums.add(x, input, weight); });
#pragma unroll
  for (int token = 0; token < Tokens; ++token) {
    const float total = warp::sum(sums.of_token[token]);
    if (token < x.rows && warp::lane() == 0) out.row(token)[output] = from_float<T>(total);
  }
}

template <class T, class Weights>
void launch_warp_per_output(MatrixView<T> out, MatrixView<const T> x, Weights weights, cudaStream_t stream) {
  const auto kernel = x.rows == 1   ? warp_per_output<1, T, Weights>
                      : x.rows <= 4 ? warp_per_output<4, T, Weights>
                                    : warp_per_output<16, T, Weights>;
  launch(kernel, thread_for_each(static_cast<std::size_t>(out.columns) * warp::size, stream), out, x,
         weights);
}

}  // namespace bench
