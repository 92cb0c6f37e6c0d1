// The steps of the decoder that take each token on its own. A matrix of activations has a row for each token.
// Each step is a kernel for one row, and a function that runs it for all of them.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include "microgpt_cuda/backends/cpu/cores.hpp"
#include "microgpt_cuda/backends/cpu/floats.hpp"
#include "microgpt_cuda/backends/cpu/weights.hpp"
#include "microgpt_cuda/core/activation.hpp"

namespace microgpt::detail::cpu {

/// How many of a product's multiplications take as long as one element of these steps, roughly.
inline constexpr int cost_of_element = 8;

/// Keeps the memory, so that a pass allocates nothing unless it is the largest so far.
inline void reshape(Matrix& matrix, int rows, int columns) {
  matrix.rows = rows;
  matrix.columns = columns;
  matrix.values.resize(static_cast<std::size_t>(rows) * columns);
}

struct AddRow {
  Matrix& x;
  const Matrix& other;

  template <class Set>
  MICROGPT_INLINE void run(int token) const {
    using Lanes = Floats<Set>;
    float* row = x.row(token);
    const float* term = other.row(token);
    for (int i = 0, left = x.columns; left > 0; i += Set::lanes, left -= Set::lanes)
      (Lanes::load(row + i, left) + Lanes::load(term + i, left)).store(row + i, left);
  }
};

/// x += other
inline void add(Matrix& x, const Matrix& other, const Cores& cores) {
  cores.for_each(x.rows, x.columns * cost_of_element, AddRow{x, other});
}

/// Takes the norm of `width` elements. `out` may be `in`.
template <class Set>
MICROGPT_INLINE inline void normalize_elements(float* out, const Normalizer& norm, const float* in,
                                               int width) {
  using Lanes = Floats<Set>;
  const auto mean = static_cast<float>(centres(norm.kind) ? std::accumulate(in, in + width, 0.0) / width : 0);

  Lanes squares = 0;
  for (int i = 0, left = width; left > 0; i += Set::lanes, left -= Set::lanes) {
    (Lanes::load(in + i, left) - mean).store(out + i, left);
    const Lanes centred = Lanes::load(out + i, left);  // with zeros past the row's end
    squares = centred.multiply_add(centred, squares);
  }
  const float scale = 1 / std::sqrt(squares.sum() / static_cast<float>(width) + norm.epsilon);

  for (int i = 0, left = width; left > 0; i += Set::lanes, left -= Set::lanes) {
    const Lanes gain = norm.gain.empty() ? Lanes(1) : Lanes::load(&norm.gain[i], left);
    const Lanes bias = norm.bias.empty() ? Lanes(0) : Lanes::load(&norm.bias[i], left);
    (Lanes::load(out + i, left) * scale).multiply_add(gain, bias).store(out + i, left);
  }
}

struct NormalizeRow {
  Matrix& out;
  const Normalizer& norm;
  const Matrix& x;

  template <class Set>
  MICROGPT_INLINE void run(int token) const {
    normalize_elements<Set>(out.row(token), norm, x.row(token), x.columns);
  }
};

/// `out` may be `x`.
inline void normalize(Matrix& out, const Normalizer& norm, const Matrix& x, const Cores& cores) {
  reshape(out, x.rows, x.columns);
  cores.for_each(x.rows, x.columns * cost_of_element, NormalizeRow{out, norm, x});
}

struct NormalizeHeadsOfRow {
  Matrix& qkv;
  const Config& config;
  const Layer& layer;

  template <class Set>
  MICROGPT_INLINE void run(int token) const {
    const int size = config.head_size();
    for (int head = 0; head < config.heads + config.kv_heads(); ++head) {
      float* elements = qkv.row(token) + head * size;
      normalize_elements<Set>(elements, head < config.heads ? layer.query_norm : layer.key_norm, elements,
                              size);
    }
  }
};

/// Takes the norm of each query and each key on its own.
inline void normalize_heads(Matrix& qkv, const Config& config, const Layer& layer, const Cores& cores) {
  cores.for_each(qkv.rows, qkv.columns * cost_of_element, NormalizeHeadsOfRow{qkv, config, layer});
}

inline void finish_logits(Matrix& logits, LogitRule rule, const Cores& cores) {
  if (rule.changes_nothing()) return;
  constexpr int cost_of_tanh = 200;
  cores.pool.split(logits.columns, std::int64_t{cost_of_tanh} * logits.rows, [&](int first, int end) {
    for (int row = 0; row < logits.rows; ++row) {
      for (float* logit = logits.row(row) + first; logit < logits.row(row) + end; ++logit)
        *logit = rule(*logit);
    }
  });
}

/// x times the normal distribution's CDF, which is ReLU less |x| times the distribution's tail beyond |x|.
/// The tail is by Abramowitz and Stegun's formula 7.1.26 for erfc, and good to about 2^-23.
template <class Set>
MICROGPT_INLINE inline Floats<Set> gelu(const Floats<Set>& x) {
  constexpr float fit[] = {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F, 0};
  const Floats<Set> distance = x.at_least(-x).at_most(20);  // where the tail is 0, and a product with it too
  const Floats<Set> t = Floats<Set>(1) / distance.multiply_add(0.3275911F * 0.70710678F, 1);
  const Floats<Set> tail = polynomial(t, fit) * exponential(distance * distance * -0.5F) * 0.5F;
  return tail.multiply_add(-distance, x.at_least(0));
}

/// `activate` of core/activation.hpp, for a vector.
template <class Set>
MICROGPT_INLINE inline Floats<Set> activate_lanes(Activation activation, const Floats<Set>& x) {
  Floats<Set> argument = x;  // of the logistic function
  switch (activation) {
    case Activation::relu:
      return x.at_least(0);
    case Activation::relu2:
      return x.at_least(0) * x.at_least(0);
    case Activation::gelu:
      return gelu(x);
    case Activation::gelu_tanh:  // (1 + tanh(y)) / 2 is the logistic function of 2y
      argument = (x * x * 0.044715F).multiply_add(x, x) * 1.59576912F;
      break;
    case Activation::silu:
      break;
  }
  return x / (exponential(-argument) + 1);
}

struct ActivateRow {
  Matrix& hidden;
  const Config& config;
  const Matrix& up;

  template <class Set>
  MICROGPT_INLINE void run(int token) const {
    const int width = hidden.columns;
    const float* in = up.row(token);
    float* out = hidden.row(token);
    for (int i = 0, left = width; left > 0; i += Set::lanes, left -= Set::lanes) {
      Floats<Set> units = activate_lanes(config.activation, Floats<Set>::load(in + i, left));
      if (config.gated_mlp) units = units * Floats<Set>::load(in + width + i, left);
      units.store(out + i, left);
    }
  }
};

/// hidden = activation(up), or in a gated MLP activation(up's first half) x its second half.
inline void activate_hidden(Matrix& hidden, const Config& config, const Matrix& up, const Cores& cores) {
  reshape(hidden, up.rows, config.mlp_width);
  cores.for_each(up.rows, hidden.columns * cost_of_element, ActivateRow{hidden, config, up});
}

}  // namespace microgpt::detail::cpu
