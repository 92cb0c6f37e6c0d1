// The operators' definitions in float64, each with a bound on the error of doing the same in fp32.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "microgpt_cuda/core/norm.hpp"
#include "microgpt_cuda/core/rope.hpp"
#include "microgpt_cuda/core/sampling.hpp"
#include "support/rounding.hpp"

namespace test {

/// `x` [M, inputs] times `weights` [N, inputs], plus `bias` unless it is empty.
inline std::vector<Expected> projected(const std::vector<float>& x, const std::vector<float>& weights,
                                       int inputs, const std::vector<float>& bias = {}) {
  std::vector<Expected> result;
  for (std::size_t token = 0; token < x.size() / inputs; ++token) {
    for (std::size_t output = 0; output < weights.size() / inputs; ++output) {
      double sum = bias.empty() ? 0 : bias[output];
      double size = std::abs(sum);
      for (int i = 0; i < inputs; ++i) {
        const double term = static_cast<double>(x[token * inputs + i]) * weights[output * inputs + i];
        sum += term;
        size += std::abs(term);
      }
      result.push_back(
          {sum, 8 * roundoff<float> * size});  // signs vary, so partial sums stay far below `size`
    }
  }
  return result;
}

/// The norm of each row of `x`. `gain` and `bias` have the rows' width.
inline std::vector<Expected> normed(const std::vector<float>& x, microgpt::NormKind kind, double epsilon,
                                    const std::vector<float>& gain, const std::vector<float>& bias) {
  const auto width = static_cast<int>(gain.size());
  std::vector<Expected> result;
  for (const float* row = x.data(); row != x.data() + x.size(); row += width) {
    double mean = 0;
    double size = 0;
    for (int i = 0; kind == microgpt::NormKind::layer && i < width; ++i) {
      mean += static_cast<double>(row[i]) / width;
      size += std::abs(static_cast<double>(row[i])) / width;
    }
    double squares = 0;
    for (int i = 0; i < width; ++i) squares += (row[i] - mean) * (row[i] - mean);
    const double scale = 1 / std::sqrt(squares / width + epsilon);
    for (int i = 0; i < width; ++i) {
      const double value = (row[i] - mean) * scale * gain[i];
      result.push_back(
          {value + bias[i], roundoff<float> * (16 * std::abs(value) + 8 * size * scale * std::abs(gain[i]))});
    }
  }
  return result;
}

/// `heads` at one position. With no `frequencies` they stay as they are.
inline std::vector<Expected> rotated(const std::vector<float>& heads, int head_size, int position,
                                     const std::vector<float>& frequencies, microgpt::Pairing pairing) {
  const bool split = pairing == microgpt::Pairing::half_split;
  std::vector<Expected> result(heads.size());
  for (std::size_t i = 0; i < heads.size(); ++i) result[i].value = heads[i];
  for (std::size_t start = 0; start < heads.size(); start += head_size) {
    for (std::size_t pair = 0; pair < frequencies.size(); ++pair) {
      const std::size_t a = start + (split ? pair : 2 * pair);
      const std::size_t b = a + (split ? frequencies.size() : 1);
      const double angle = static_cast<float>(position) * frequencies[pair];  // in fp32 by definition
      const double error = 0x1p-20 * (std::abs(heads[a]) + std::abs(heads[b]));
      result[a] = {heads[a] * std::cos(angle) - heads[b] * std::sin(angle), error};
      result[b] = {heads[b] * std::cos(angle) + heads[a] * std::sin(angle), error};
    }
  }
  return result;
}

struct BestTokens {
  std::vector<int> ids;
  std::vector<Expected> probabilities;

  /// Appends the `k` best of a row.
  void add(const float* logits, int vocabulary, int k) {
    const float highest = *std::max_element(logits, logits + vocabulary);
    if (highest == -HUGE_VALF ||
        std::any_of(logits, logits + vocabulary, [](float x) { return std::isnan(x); })) {
      ids.insert(ids.end(), k, microgpt::no_token);
      probabilities.insert(probabilities.end(), k, {NAN, 0});
      return;
    }
    const auto drop = [&](int id) {
      return logits[id] == highest ? 0 : static_cast<double>(highest) - logits[id];
    };
    double total = 0;
    for (int id = 0; id < vocabulary; ++id) total += std::exp(-drop(id));
    std::vector<int> order(vocabulary);
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + k, order.end(),
                      [&](int a, int b) { return logits[a] != logits[b] ? logits[a] > logits[b] : a < b; });
    order.resize(k);
    for (const int id : order) {
      // An exponential turns the rounding of its argument into a relative error, beside that of the total.
      const double probability = std::exp(-drop(id)) / total;
      ids.push_back(id);
      probabilities.push_back(
          {probability, probability == 0 ? 0 : probability * roundoff<float> * (64 + 4 * drop(id))});
    }
  }
};

}  // namespace test
