// ops::residual_norm, beside an addition and then a norm.
#include <numeric>

#include "contest.cuh"
#include "microgpt_cuda/block/reduce.cuh"
#include "microgpt_cuda/ops/residual_norm.cuh"

namespace bench {
namespace {

template <class T, class Residual>
__global__ void plain_add(ops::ResidualNorm<T, Residual> op, std::size_t count) {
  const std::size_t i = grid_thread();
  if (i >= count) return;
  op.new_residual.data[i] = from_float<Residual>(to_float(op.x.data[i]) + to_float(op.residual.data[i]));
}

/// A block for each row.
template <class T, class Residual>
__global__ void plain_norm(ops::ResidualNorm<T, Residual> op) {
  const Residual* row = op.new_residual.row(static_cast<int>(blockIdx.x));
  const int width = op.out.columns;
  const auto mean_of = [&](auto term) {
    float total = 0;
    for (int i = block::thread(); i < width; i += block::threads()) total += term(to_float(row[i]));
    return block::sum(total, *shared_memory<block::ReduceScratch>()) / static_cast<float>(width);
  };
  const float mean = op.norm.kind == NormKind::layer ? mean_of([](float x) { return x; }) : 0;
  const float scale = rsqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + op.norm.epsilon);
  for (int i = block::thread(); i < width; i += block::threads()) {
    const float bias = op.norm.bias == nullptr ? 0 : to_float(op.norm.bias[i]);
    op.out.row(static_cast<int>(blockIdx.x))[i] =
        from_float<T>((to_float(row[i]) - mean) * scale * to_float(op.norm.gain[i]) + bias);
  }
}

std::vector<double> normalized(std::vector<double> row, NormKind kind, double epsilon,
                               const std::vector<double>& gain, const std::vector<double>& bias) {
  const auto width = static_cast<double>(row.size());
  const double mean = kind == NormKind::layer ? std::accumulate(row.begin(), row.end(), 0.0) / width : 0;
  for (double& value : row) value -= mean;
  const double root =
      std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / width + epsilon);
  for (std::size_t i = 0; i < row.size(); ++i) {
    row[i] = row[i] / root * gain[i] + (kind == NormKind::layer ? bias[i] : 0);
  }
  return row;
}

template <class T, class Residual>
OperatorTimes measure_as(const NormShape& shape) {
  const int rows = shape.rows;
  const int width = shape.width;
  const std::size_t count = static_cast<std::size_t>(rows) * width;
  const std::size_t input_bytes = count * (sizeof(T) + sizeof(Residual));
  const int sets = sets_for(input_bytes);
  const Sets<T> x(sets, rows, width, Normal<T>{});
  const Sets<Residual> residual(sets, rows, width, Normal<Residual>{});
  const Sets<T> gain(sets, 1, width, Normal<T>{});
  const Sets<T> bias(sets, 1, width, Normal<T>{});
  const Sets<T> out(sets, rows, width);
  const Sets<Residual> new_residual(sets, rows, width);
  const bool biased = shape.kind == NormKind::layer;
  const auto op = [&](int set) {
    return ops::ResidualNorm<T, Residual>{out[set],
                                          new_residual[set],
                                          x[set],
                                          residual[set],
                                          {shape.kind, gain[set].data, biased ? bias[set].data : nullptr}};
  };

  const auto poison = [&] {
    out.poison();
    new_residual.poison();
  };
  const auto check_rows = [&] {
    for (const int row : spread_over(rows, 8)) {
      std::vector<double> sum = x.row(row);
      const std::vector<double> addend = residual.row(row);
      for (int i = 0; i < width; ++i) sum[i] = rounded_to<Residual>(static_cast<float>(sum[i] + addend[i]));
      expect_close<Residual>("new_residual", row, new_residual.row(row), sum);
      expect_close<T>("out", row, out.row(row),
                      normalized(sum, shape.kind, op(0).norm.epsilon, gain.row(0), bias.row(0)));
    }
  };
  const Trial trial{sets, poison, check_rows};
  OperatorTimes times =
      time_operator(trial, 2 * input_bytes + (biased ? 2 : 1) * gain.bytes(), 0,
                    [&](int set, const ops::Context& context) { ops::residual_norm(op(set), context); });
  const Call plain = [&](int set, cudaStream_t stream) {
    launch(plain_add<T, Residual>, thread_for_each(count, stream), op(set), count);
    launch(plain_norm<T, Residual>, {rows, 256, sizeof(block::ReduceScratch), stream}, op(set));
  };
  times.peers.push_back(time_peer(trial, "plain", {plain}));
  return times;
}

}  // namespace

OperatorTimes measure(const NormShape& shape) {
  return with_element(shape.type, [&](auto element) {
    using T = decltype(element);
    return shape.f32_residual ? measure_as<T, float>(shape) : measure_as<T, T>(shape);
  });
}

}  // namespace bench
