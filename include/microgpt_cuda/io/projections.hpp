// Products that a file stores apart or in another order, as a model runs them.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/tensor.hpp"

namespace microgpt::detail {

/// Products of one input, each with its name and its number of outputs.
using Projections = std::vector<std::pair<std::string, int>>;

/// Sets `matrix` to their stacked matrices and, with `has_bias`, `bias` to their joined biases. `tensors` is
/// a folder's or a GGUF file's, and `prefix` goes before each name.
template <class Tensors>
void take_product(Tensors& tensors, const std::string& prefix, const Projections& projections, int in,
                  Tensor& matrix, bool has_bias, Tensor& bias) {
  std::vector<Tensor> matrices;
  Matrix biases(1, 0);
  for (const auto& [name, out] : projections) {
    matrices.push_back(tensors.matrix(prefix + name + ".weight", out, in));
    if (!has_bias) continue;
    const Matrix own = tensors.bias(prefix + name + ".bias", out).matrix();
    biases.values.insert(biases.values.end(), own.values.begin(), own.values.end());
    biases.columns += out;
  }
  matrix = Tensor::stack(matrices);
  if (has_bias) bias = std::move(biases);
}

/// A copy of `bias` in the order that `reorder(matrix)` gives the rows of its matrix.
template <class Reorder>
Tensor reordered_bias(const Tensor& bias, Reorder reorder) {
  const auto transposed = [](Matrix vector) {
    std::swap(vector.rows, vector.columns);
    return vector;
  };
  return transposed(reorder(Tensor(transposed(bias.matrix()))).matrix());
}

}  // namespace microgpt::detail
