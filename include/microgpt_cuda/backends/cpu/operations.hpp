// What the decoder is made of. A matrix of activations has a row for each token. Each value is one sum in one
// order, so it depends neither on the other rows nor on the number of threads.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include "microgpt_cuda/backends/cpu/pool.hpp"
#include "microgpt_cuda/backends/cpu/weights.hpp"

namespace microgpt::detail::cpu {

/// Keeps the memory, and with the same columns the first rows too.
inline void reshape(Matrix& matrix, int rows, int columns) {
  matrix.rows = rows;
  matrix.columns = columns;
  matrix.values.resize(static_cast<std::size_t>(rows) * columns);
}

inline void set_to_zeros(Matrix& matrix, int rows, int columns) {
  reshape(matrix, rows, columns);
  std::fill(matrix.values.begin(), matrix.values.end(), 0.F);
}

inline float dot(const float* a, const float* b, int count) {
  constexpr int ways = 8;  // independent sums, which a compiler may keep in vector registers
  float sums[ways] = {};
  int i = 0;
  for (; i + ways <= count; i += ways) {
    for (int j = 0; j < ways; ++j) sums[j] += a[i + j] * b[i + j];
  }
  float rest = 0;
  for (; i < count; ++i) rest += a[i] * b[i];
  return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7])) + rest;
}

/// x += scale x other
inline void add(float* x, const float* other, std::size_t count, float scale = 1) {
  for (std::size_t i = 0; i < count; ++i) x[i] += scale * other[i];
}

inline void add(Matrix& x, const Matrix& other) { add(x.row(0), other.row(0), x.values.size()); }

/// Adds a band of a matrix, times each row of `x`, to that band's columns of `out`.
inline void add_band(Matrix& out, const StoredMatrix& matrix, int band, const Matrix& x, Vector& scratch) {
  constexpr int rows = StoredMatrix::band_rows;
  for (int first = 0; first < x.columns; first += StoredMatrix::block_columns) {
    const int count = matrix.block_width(first);
    const float* weights = matrix.block(band, first, scratch);
    for (int token = 0; token < x.rows; ++token) {
      float sums[rows] = {};
      for (int i = 0; i < count; ++i) add(sums, weights + i * rows, rows, x.row(token)[first + i]);
      add(out.row(token) + band * rows, sums, std::min(rows, out.columns - band * rows));
    }
  }
}

/// out = x matrix^T + bias. The weights are read once for all the tokens.
inline void project(Matrix& out, const Linear& linear, const Matrix& x, Pool& pool) {
  set_to_zeros(out, x.rows, linear.matrix.rows());
  const std::int64_t cost = std::int64_t{StoredMatrix::band_rows} * x.rows * x.columns;
  pool.split(linear.matrix.bands(), cost, [&](int first, int end) {
    Vector scratch;
    for (int band = first; band < end; ++band) add_band(out, linear.matrix, band, x, scratch);
  });
  for (int token = 0; token < x.rows; ++token) add(out.row(token), linear.bias.data(), linear.bias.size());
}

/// `out` may be `x`.
inline void normalize(Matrix& out, const Normalizer& norm, const Matrix& x) {
  reshape(out, x.rows, x.columns);
  const int width = x.columns;
  for (int token = 0; token < x.rows; ++token) {
    const float* in = x.row(token);
    float* row = out.row(token);
    const double mean = centres(norm.kind) ? std::accumulate(in, in + width, 0.0) / width : 0;
    for (int i = 0; i < width; ++i) row[i] = in[i] - static_cast<float>(mean);
    const float scale = 1 / std::sqrt(dot(row, row, width) / static_cast<float>(width) + norm.epsilon);
    for (int i = 0; i < width; ++i) row[i] *= scale;
    for (std::size_t i = 0; i < norm.gain.size(); ++i) row[i] *= norm.gain[i];
    add(row, norm.bias.data(), norm.bias.size());
  }
}

/// Turns each pair of elements, i and i + head_size / 2, in each of `heads` heads that follow one another.
inline void rotate(float* x, int heads, const Vector& frequencies, int position) {
  const std::size_t half = frequencies.size();
  for (std::size_t pair = 0; pair < half; ++pair) {
    const float angle = static_cast<float>(position) * frequencies[pair];
    const float cosine = std::cos(angle);
    const float sine = std::sin(angle);
    for (int head = 0; head < heads; ++head) {
      float* elements = x + 2 * half * head + pair;
      const float first = elements[0];
      elements[0] = first * cosine - elements[half] * sine;
      elements[half] = elements[half] * cosine + first * sine;
    }
  }
}

inline void softmax(Vector& x) {
  const float highest = *std::max_element(x.begin(), x.end());
  float total = 0;
  for (float& value : x) total += value = std::exp(value - highest);
  for (float& value : x) value /= total;
}

}  // namespace microgpt::detail::cpu
