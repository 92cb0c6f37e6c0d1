// What the two operators on logits share: the CPU's softmax, and the parts of their plain forms, which give a
// block to each row.
#pragma once

#include <numeric>

#include "contest.cuh"
#include "microgpt_cuda/block/reduce.cuh"

namespace bench {

/// A few tokens then hold most of the probability, as they do in a language model.
inline constexpr float logit_deviation = 3;

inline std::vector<double> softmax(std::vector<double> row, double temperature) {
  const double highest = *std::max_element(row.begin(), row.end());
  for (double& value : row) value = std::exp((value - highest) / temperature);
  const double total = std::accumulate(row.begin(), row.end(), 0.0);
  for (double& value : row) value /= total;
  return row;
}

/// The ids of the `k` highest of `row`, in order.
inline std::vector<int> best_ids(const std::vector<double>& row, int k) {
  std::vector<int> ids(row.size());
  std::iota(ids.begin(), ids.end(), 0);
  const auto ahead = [&](int a, int b) { return row[a] > row[b] || (row[a] == row[b] && a < b); };
  std::nth_element(ids.begin(), ids.begin() + k, ids.end(), ahead);
  ids.resize(k);
  std::sort(ids.begin(), ids.end(), ahead);
  return ids;
}

struct RowScratch {
  static constexpr int digits = 256;

  block::ReduceScratch reduce;
  int histogram[digits];
  int kept[256];
  int kept_count;
};

inline constexpr int row_threads = 1024;

inline Grid block_for_each(int rows, cudaStream_t stream) {
  return {rows, row_threads, sizeof(RowScratch), stream};
}

template <class Body>
__device__ void for_each_token(int vocabulary, Body body) {
#pragma unroll 4
  for (int token = block::thread(); token < vocabulary; token += row_threads) body(token);
}

__device__ inline float block_max(float value) {
  return block::reduce(value, -INFINITY, shared_memory<RowScratch>()->reduce,
                       [](float part) { return warp::max(part); });
}

template <class T>
__global__ void __launch_bounds__(row_threads)
    plain_softmax(MatrixView<float> probabilities, MatrixView<const T> logits, float temperature) {
  const T* row = logits.row(static_cast<int>(blockIdx.x));
  float* out = probabilities.row(static_cast<int>(blockIdx.x));
  const float scale = 1 / temperature;
  float highest = -INFINITY;
  for_each_token(logits.columns, [&](int token) { highest = fmaxf(highest, to_float(row[token])); });
  highest = block_max(highest);
  const auto weight = [&](int token) { return expf((to_float(row[token]) - highest) * scale); };
  float total = 0;
  for_each_token(logits.columns, [&](int token) { total += weight(token); });
  const float share = 1 / block::sum(total, shared_memory<RowScratch>()->reduce);
  for_each_token(logits.columns, [&](int token) { out[token] = weight(token) * share; });
}

/// Radix selection: the highest probability such that the tokens with at least as much weigh `wanted`
/// together, where each weighs `weigh(its probability)`.
template <class Weigh>
__device__ float threshold(const float* probabilities, int vocabulary, int wanted, Weigh weigh) {
  int* histogram = shared_memory<RowScratch>()->histogram;
  int prefix = 0;
  for (int shift = 24; shift >= 0; shift -= 8) {
    if (block::thread() < RowScratch::digits) histogram[block::thread()] = 0;
    __syncthreads();
    for_each_token(vocabulary, [&](int token) {
      const int digits = __float_as_int(probabilities[token]) >> shift;
      if (digits >> 8 == prefix) atomicAdd(&histogram[digits & 255], weigh(probabilities[token]));
    });
    __syncthreads();
    // Each warp finds the digit for itself, from the highest 32 down.
    int digit = 0;
    for (int top = RowScratch::digits - 1; top >= 0; top -= warp::size) {
      const int weight = histogram[top - warp::lane()];
      const bool passed = warp::running_sum(weight) < wanted;
      const int count = warp::sum(passed ? 1 : 0);
      wanted -= warp::sum(passed ? weight : 0);
      digit = top - count;
      if (count < warp::size) break;
    }
    prefix = prefix << 8 | (digit < 0 ? 0 : digit);
    __syncthreads();
  }
  return __int_as_float(prefix);
}

__device__ inline float kth_highest(const float* probabilities, int vocabulary, int k) {
  return threshold(probabilities, vocabulary, k, [](float) { return 1; });
}

}  // namespace bench
